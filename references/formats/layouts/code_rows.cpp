#include "references/formats/layouts/code_rows.hpp"

#include <cstring>
#include <utility>

namespace qc {
namespace {

/// Every 64-bit processor has vectors of this size.
using Pair [[gnu::vector_size(16)]] = double;

}  // namespace

CodeLevels::CodeLevels(Index bits, double (*level_of)(std::uint32_t)) : two_in_a_byte_(bits == 4) {
  for (std::uint32_t byte = 0; auto& [first, second] : levels_) {
    first = level_of(two_in_a_byte_ ? byte & 0xFU : byte);
    if (two_in_a_byte_) second = level_of(byte >> 4);
    ++byte;
  }
}

void CodeLevels::dequantize(const std::byte* codes, Range cols, double scale, double zero,
                            double* values) const {
  const auto levels_at = [&](Index byte) -> const std::array<double, 2>& {
    return levels_[std::to_integer<std::size_t>(codes[byte])];
  };
  if (!two_in_a_byte_) {
#pragma GCC unroll 4
    for (Index col = cols.first; col < cols.end(); ++col)
      values[col] = scale * (levels_at(col)[0] - zero);
    return;
  }
  if (cols.first % 2 != 0) values[cols.first] = scale * (levels_at(cols.first / 2)[1] - zero);
  const Index end_byte = cols.end() / 2;
#pragma GCC unroll 4
  for (Index byte = ceil_div(cols.first, 2); byte < end_byte; ++byte) {
    Pair pair;
    std::memcpy(&pair, levels_at(byte).data(), sizeof pair);
    pair = scale * (pair - zero);
    std::memcpy(values + 2 * byte, &pair, sizeof pair);
  }
  if (cols.end() % 2 != 0) values[cols.end() - 1] = scale * (levels_at(end_byte)[0] - zero);
}

const CodeLevels& integer_levels(Index bits) {
  constexpr auto kItself = [](std::uint32_t code) { return static_cast<double>(code); };
  static const CodeLevels nibbles(4, kItself);
  static const CodeLevels bytes(8, kItself);
  return bits == 4 ? nibbles : bytes;
}

CodeRows codes_in_rows(Tensor codes, const CodeLevels& levels) {
  const Index row_bytes = std::ssize(codes.bytes()) / codes.shape().front();
  return {[codes = std::move(codes), row_bytes](Index row, std::vector<std::byte>&) {
            return codes.data() + row * row_bytes;
          },
          &levels};
}

}  // namespace qc
