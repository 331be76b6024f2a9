// Chooses the kernels for a product, and counts the choices.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "builtin/linear/block_kernels.hpp"
#include "builtin/support/tensor.hpp"

namespace builtin::kquant {

struct Format {
  std::string_view name;
  Type type;
  int values;
  int bytes;
  bool has_wmma;
};

std::span<const Format> formats();
/// Refuses an unknown name.
const Format& format_named(const std::string& name);

/// Products of this type that took the WMMA path in this process. It is counted before the launch,
/// so it is no proof that anything ran.
std::int64_t wmma_launches(Type type);

/// `weights` is uint8 [N, bytes of a row].
void matmul(const Format& format, const DeviceTensor& weights, const MatrixView& input,
            const MatrixView& output);

/// `weights` is uint8 [experts, N, bytes of a row], and `expert_ids` has each slot's expert. Slot s
/// fills row s of the output from its own row of the input, or from its token's.
void matmul_id(const Format& format, const DeviceTensor& weights, const DeviceTensor& expert_ids,
               const MatrixView& input, const MatrixView& output);

}  // namespace builtin::kquant
