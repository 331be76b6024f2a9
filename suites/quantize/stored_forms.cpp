#include "suites/quantize/stored_forms.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "generators/cases/linear/shuffles.hpp"
#include "references/quant/quantizer.hpp"

namespace qc {
namespace {

constexpr Index kSwizzleRows = 128;
constexpr Index kSwizzleGroups = 4;

std::uint32_t code_at(const std::byte* bytes, Index position, Index bits, Packing packing) {
  if (packing == Packing::kNone) return std::to_integer<std::uint32_t>(bytes[position]);
  const bool low_first = packing == Packing::kLowFirst;
  std::uint32_t code = 0;
  for (Index bit = 0; bit < bits; ++bit) {
    const Index at = position * bits + bit;
    const auto byte = std::to_integer<std::uint32_t>(bytes[at / 8]);
    code |= (byte >> (low_first ? at % 8 : 7 - at % 8) & 1U) << (low_first ? bit : bits - 1 - bit);
  }
  return code;
}

/// A tile of 128 rows by 4 groups is stored as [32 rows, 4 quarters of the tile, 4 groups].
Tensor unswizzled(const Tensor& stored) {
  const Index width = stored.shape()[1];
  std::vector<std::byte> plain(stored.size());
  for (Index i = 0; const std::byte byte : stored.bytes()) {
    const Index tile = i / (kSwizzleRows * kSwizzleGroups);
    const Index row = tile / (width / kSwizzleGroups) * kSwizzleRows + i / 4 % 4 * 32 + i / 16 % 32;
    plain[row * width + tile % (width / kSwizzleGroups) * kSwizzleGroups + i % 4] = byte;
    ++i;
  }
  return {stored.dtype(), stored.shape(), std::move(plain)};
}

}  // namespace

Grid<double> read_codes(const Tensor& stored, const Quantization& format, Packing packing) {
  if (format.bits == 8) return stored.to_grid();
  const bool numbered = format.element == Element::kInteger || format.element == Element::kNf4;
  const Index bytes = stored.shape()[1];
  Grid<double> codes(stored.shape()[0],
                     packing == Packing::kNone ? bytes : bytes * 8 / format.bits);
  for (Index i = 0; double& value : codes.cells()) {
    const std::uint32_t code = code_at(stored.data(), i++, format.bits, packing);
    // A byte with stray high bits is no float code.
    value = numbered                   ? code
            : code >> format.bits == 0 ? minifloat_of(format).decode(code)
                                       : HUGE_VAL;
  }
  return codes;
}

Shape stored_shape(ScaleForm form, Index rows, Index groups) {
  if (form == ScaleForm::kShuffled) return padded_scales_shape(rows, groups);
  if (form != ScaleForm::kSwizzled) return {rows, groups};
  return {ceil_div(rows, kSwizzleRows) * kSwizzleRows,
          ceil_div(groups, kSwizzleGroups) * kSwizzleGroups};
}

Tensor read_tiled_scales(Trial& trial, const Tensor& stored, ScaleForm form, Index rows,
                         Index groups, bool zero_padding) {
  const Shape& shape = stored.shape();
  const Tensor whole = form == ScaleForm::kShuffled ? unshuffled_scales(stored, shape[0], shape[1])
                                                    : unswizzled(stored);
  std::vector<std::byte> scales;
  std::vector<std::byte> padding;
  for (Index i = 0; const std::byte byte : whole.bytes()) {
    if (i / shape[1] < rows && i % shape[1] < groups) {
      scales.push_back(byte);
    } else {
      padding.push_back(byte);
    }
    ++i;
  }
  if (zero_padding && !padding.empty()) {
    const Index count = std::ssize(padding);
    const Index dirty = count - std::ranges::count(padding, std::byte{0});
    if (trial.is_tolerant()) {
      trial.expect_same("the padding of scales", {DType::kU8, {count}, padding},
                        {DType::kU8, {count}, std::vector<std::byte>(count)});
    }
    trial.expect(dirty == 0 || trial.is_tolerant(), FailureKind::kUnwrittenOutput,
                 fmt::format("{} of the {} bytes that pad scales from {} to {} are not zero", dirty,
                             count, to_string(Shape{rows, groups}), to_string(shape)));
  }
  return {DType::kU8, {rows, groups}, std::move(scales)};
}

}  // namespace qc
