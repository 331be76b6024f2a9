#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "references/base/tensor.hpp"

namespace qc {

/// A grid of numbers of which few are different, such as what a matrix's codes stand for. A cell
/// holds a place in a table of them, so a real model's matrix takes a byte for each weight, or two
/// if there are over 256 levels.
class Levels {
 public:
  Levels(Index rows, Index cols, float level = 0) : Levels(rows, cols, std::vector{level}) {}
  explicit Levels(const Grid<float>& grid);
  /// Cell i, in row-major order, is `table[place_of(i)]`.
  template <class PlaceOf>
  Levels(Index rows, Index cols, const std::vector<float>& table, PlaceOf place_of)
      : Levels(rows, cols, table) {
    for (Index i = 0; i < rows * cols; ++i) put(i, place_of(i));
  }

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  /// At a row-major position.
  float at(Index position) const { return table_[place_at(position)]; }
  float operator()(Index row, Index col) const { return at(row * cols_ + col); }
  void set(Index row, Index col, float level);

  void read_row(Index row, std::span<float> levels) const;
  /// A row as bytes, if the table is 0, 1, 2 and so on. Otherwise nothing.
  std::span<const std::uint8_t> row_of_bytes(Index row) const;
  /// With `change` applied to every level.
  Levels mapped(const std::function<double(float)>& change) const;
  Levels transposed() const;
  /// In a type of one byte.
  Tensor as_tensor(DType dtype) const;

 private:
  Levels(Index rows, Index cols, const std::vector<float>& table);
  void add_to_table(float level);
  Index place_at(Index position) const {
    return low_[position] | (high_.empty() ? 0 : high_[position] << 8);
  }
  void put(Index position, Index place) {
    low_[position] = static_cast<std::uint8_t>(place);
    if (!high_.empty()) high_[position] = static_cast<std::uint8_t>(place >> 8);
  }

  Index rows_;
  Index cols_;
  std::vector<float> table_;
  /// Each level in the table equals its place.
  bool counts_up_ = true;
  /// The two bytes of each cell's place. There are no high ones while all would be 0.
  std::vector<std::uint8_t> low_;
  std::vector<std::uint8_t> high_;
  /// The places that set() has used, by the level's bits, which tell minus zero from zero.
  std::unordered_map<std::uint32_t, Index> places_;
};

}  // namespace qc
