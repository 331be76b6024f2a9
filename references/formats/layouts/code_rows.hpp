// Codes of four or eight bits, which are dequantized a byte at a time through a table.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "references/base/tensor.hpp"

namespace qc {

/// What each code stands for. Of two codes in a byte, the low one comes first.
class CodeLevels {
 public:
  /// `bits` is 4 or 8.
  CodeLevels(Index bits, double (*level_of)(std::uint32_t code));

  /// values[col] = scale * (level - zero), for some columns of a row of codes.
  void dequantize(const std::byte* codes, Range cols, double scale, double zero,
                  double* values) const;

 private:
  bool two_in_a_byte_;
  /// By byte: the levels of its first code and its second.
  alignas(16) std::array<std::array<double, 2>, 256> levels_{};
};

/// Each code stands for itself.
const CodeLevels& integer_levels(Index bits);

struct CodeRows {
  /// A row's codes, side by side. A layout that does not store them so gathers them in `scratch`.
  std::function<const std::byte*(Index row, std::vector<std::byte>& scratch)> read;
  const CodeLevels* levels;
};

/// For a tensor whose first dimension is the rows.
CodeRows codes_in_rows(Tensor codes, const CodeLevels& levels);

}  // namespace qc
