#include "references/base/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <stdexcept>
#include <string>

#include "references/base/input_error.hpp"
#include "references/base/minifloat.hpp"

namespace qc {
namespace {

static_assert(std::endian::native == std::endian::little, "checkpoints are read in place");

struct TypeInfo {
  DType dtype;
  std::string_view name;
  std::string_view safetensors_name;
  Index size;
  const Minifloat* format = nullptr;
};

// In the order of the enumeration, floats first.
constexpr auto kTypes = std::to_array<TypeInfo>({
    {DType::kF64, "float64", "F64", 8},
    {DType::kF32, "float32", "F32", 4, &kFloat32},
    {DType::kF16, "float16", "F16", 2, &kFloat16},
    {DType::kBF16, "bfloat16", "BF16", 2, &kBfloat16},
    {DType::kF8E4M3, "float8_e4m3fn", "F8_E4M3", 1, &kE4m3fn},
    {DType::kF8E4M3Fnuz, "float8_e4m3fnuz", "F8_E4M3FNUZ", 1, &kE4m3fnuz},
    {DType::kF8E5M2, "float8_e5m2", "F8_E5M2", 1, &kE5m2},
    {DType::kF8E8M0, "float8_e8m0fnu", "F8_E8M0", 1},
    {DType::kI64, "int64", "I64", 8},
    {DType::kI32, "int32", "I32", 4},
    {DType::kI16, "int16", "I16", 2},
    {DType::kI8, "int8", "I8", 1},
    {DType::kU64, "uint64", "U64", 8},
    {DType::kU32, "uint32", "U32", 4},
    {DType::kU16, "uint16", "U16", 2},
    {DType::kU8, "uint8", "U8", 1},
    {DType::kBool, "bool", "BOOL", 1},
});

constexpr int kE8m0Bias = 127;
constexpr std::uint8_t kE8m0Nan = 0xFF;

const TypeInfo& info(DType dtype) {
  return kTypes[static_cast<std::size_t>(dtype)];
}

std::optional<DType> find_type(std::string_view TypeInfo::* field, std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, field);
  return found == kTypes.end() ? std::nullopt : std::optional(found->dtype);
}

template <class T>
T load(const std::byte* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

std::uint64_t bit_pattern(DType dtype, double value) {
  if (const Minifloat* format = info(dtype).format) return format->encode(value);
  if (dtype == DType::kF64) return std::bit_cast<std::uint64_t>(value);
  if (dtype != DType::kF8E8M0) return static_cast<std::uint64_t>(std::llrint(value));
  if (std::isnan(value)) return kE8m0Nan;
  return std::clamp(exponent_of(value * std::numbers::sqrt2) + kE8m0Bias, 0, kE8m0Nan - 1);
}

}  // namespace

Index size_of(DType dtype) {
  return info(dtype).size;
}

bool is_float(DType dtype) {
  return dtype < DType::kI64;
}

bool is_fp8(DType dtype) {
  return is_float(dtype) && size_of(dtype) == 1;
}

const Minifloat& minifloat_of(DType dtype) {
  if (const Minifloat* format = info(dtype).format) return *format;
  throw std::logic_error(std::string(name_of(dtype)) + " is not a narrow float type");
}

std::string_view name_of(DType dtype) {
  return info(dtype).name;
}

std::optional<DType> dtype_named(std::string_view name) {
  return find_type(&TypeInfo::name, name);
}

DType activation_type(std::string_view name) {
  const std::optional<DType> dtype = dtype_named(name);
  if (dtype == DType::kF16 || dtype == DType::kBF16 || dtype == DType::kF32) return *dtype;
  throw InputError("the type " + std::string(name) + " is not float16, bfloat16 or float32");
}

std::string_view safetensors_name_of(DType dtype) {
  return info(dtype).safetensors_name;
}

std::optional<DType> dtype_in_safetensors(std::string_view name) {
  return find_type(&TypeInfo::safetensors_name, name);
}

double load_element(DType dtype, const std::byte* source) {
  switch (dtype) {
    case DType::kF64: return load<double>(source);
    case DType::kF32: return load<float>(source);
    case DType::kF16: return decode_float16(load<std::uint16_t>(source));
    case DType::kBF16: return decode_bfloat16(load<std::uint16_t>(source));
    case DType::kF8E4M3:
    case DType::kF8E4M3Fnuz:
    case DType::kF8E5M2: return info(dtype).format->decode(load<std::uint8_t>(source));
    case DType::kF8E8M0: {
      const auto code = load<std::uint8_t>(source);
      return code == kE8m0Nan ? std::numeric_limits<double>::quiet_NaN()
                              : power_of_two(code - kE8m0Bias);
    }
    case DType::kI64: return static_cast<double>(load<std::int64_t>(source));
    case DType::kI32: return load<std::int32_t>(source);
    case DType::kI16: return load<std::int16_t>(source);
    case DType::kI8: return load<std::int8_t>(source);
    case DType::kU64: return static_cast<double>(load<std::uint64_t>(source));
    case DType::kU32: return load<std::uint32_t>(source);
    case DType::kU16: return load<std::uint16_t>(source);
    case DType::kU8:
    case DType::kBool: return load<std::uint8_t>(source);
  }
  throw std::logic_error("unknown element type");
}

void store_element(DType dtype, double value, std::byte* target) {
  const std::uint64_t bits = bit_pattern(dtype, value);
  // A copy of a constant size is one instruction, and any other is a call.
  switch (size_of(dtype)) {
    case 1: std::memcpy(target, &bits, 1); break;
    case 2: std::memcpy(target, &bits, 2); break;
    case 4: std::memcpy(target, &bits, 4); break;
    default: std::memcpy(target, &bits, sizeof bits);
  }
}

double round_to(DType dtype, double value) {
  std::array<std::byte, sizeof(double)> element{};
  store_element(dtype, value, element.data());
  return load_element(dtype, element.data());
}

}  // namespace qc
