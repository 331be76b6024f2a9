// What an implementation declares of the kquant operations, and how they are called and judged.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "generators/cases/linear/block_matmul.hpp"
#include "suites/harness/check/property.hpp"

namespace qc {

struct KquantSupport {
  explicit KquantSupport(const Declaration& declaration);

  bool has(const BlockType& type) const;
  /// What puts a case outside the declaration, if anything does.
  std::optional<std::string> unsupported(const BlockType& type, DType dtype) const;
  KquantReference reference(DType dtype) const;

  std::vector<std::string> types;
  std::vector<DType> dtypes;
  Numerics numerics;
  /// For weights in blocks shorter than 256, and of 256.
  std::vector<BlockActivations> short_activations;
  std::vector<BlockActivations> long_activations;
  /// In place of those, for the types that have formats of their own.
  std::map<std::string, std::vector<BlockActivations>, std::less<>> activations_by_type;
  Index tile_m;
  Index tile_n;
};

/// The least outputs of a case, and of a case at real sizes. Fewer might all lie within their
/// bounds of zero.
inline constexpr Index kLeastCells = 12;
inline constexpr Index kFewOutputs = 48;

/// Those of the sizes that are whole blocks of some declared type.
std::vector<Index> widths(const KquantSupport& support, std::vector<Index> sizes);
/// Whether a case's "inputs" are whole blocks of its "type".
bool whole_blocks(const Params& params);
/// The same, as a RealSizeRecipe takes it.
std::optional<std::string> unless_whole_blocks(const Params& params,
                                               const Declaration& declaration);

// On the weights of a GGUF file that the user gives.
Property gguf_matrix_property();
Property gguf_experts_property();

/// kquant.matmul's output, unjudged.
Tensor call_matmul(Trial& trial, const BlockMatrix& weights, const Tensor& input);

// Each calls its operation, and holds the output against the reference.

void check_matmul(Trial& trial, const BlockMatrix& weights, const Tensor& input);
void check_matmul_id(Trial& trial, const BlockStack& weights, const Tensor& input,
                     const Grid<Index>& expert_ids);
void check_experts(Trial& trial, const BlockExperts& weights, const Tensor& input,
                   const Routing& routing);

}  // namespace qc
