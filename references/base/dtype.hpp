#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "references/base/grid.hpp"
#include "references/base/minifloat.hpp"

namespace qc {

enum class DType {
  kF64,
  kF32,
  kF16,
  kBF16,
  kF8E4M3,
  kF8E4M3Fnuz,
  kF8E5M2,
  kF8E8M0,
  kI64,
  kI32,
  kI16,
  kI8,
  kU64,
  kU32,
  kU16,
  kU8,
  kBool,
};

Index size_of(DType dtype);
bool is_float(DType dtype);
/// A one-byte float, E8M0 included.
bool is_fp8(DType dtype);

/// The format of a signed float type of at most 32 bits.
const Minifloat& minifloat_of(DType dtype);

/// PyTorch's name, such as "bfloat16". Case files, messages and declarations use it.
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
/// float16, bfloat16 or float32. Throws InputError for any other name.
DType activation_type(std::string_view name);

/// The name in a safetensors header, such as "BF16".
std::string_view safetensors_name_of(DType dtype);
std::optional<DType> dtype_in_safetensors(std::string_view name);

/// Reads one little-endian element, which need not be aligned.
double load_element(DType dtype, const std::byte* source);
/// Writes one element, rounded to nearest.
void store_element(DType dtype, double value, std::byte* target);
double round_to(DType dtype, double value);

}  // namespace qc
