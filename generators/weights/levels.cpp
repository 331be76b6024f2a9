#include "generators/weights/levels.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

namespace qc {
namespace {

constexpr Index kPlacesInByte = 256;

std::uint32_t bits_of(float level) {
  return std::bit_cast<std::uint32_t>(level);
}

/// In bands of rows, so that each line of the cache that is read or written is used whole.
std::vector<std::uint8_t> transposed_bytes(const std::vector<std::uint8_t>& cells, Index cols) {
  constexpr Index kBand = 8;
  const Index rows = std::ssize(cells) / std::max<Index>(cols, 1);
  std::vector<std::uint8_t> result(cells.size());
  for (Index first = 0; first < rows; first += kBand) {
    const Index end = std::min(first + kBand, rows);
    for (Index col = 0; col < cols; ++col) {
      for (Index row = first; row < end; ++row) result[col * rows + row] = cells[row * cols + col];
    }
  }
  return result;
}

}  // namespace

Levels::Levels(Index rows, Index cols, const std::vector<float>& table)
    : rows_(rows), cols_(cols), low_(rows * cols) {
  for (const float level : table) add_to_table(level);
}

Levels::Levels(const Grid<float>& grid) : Levels(grid.rows(), grid.cols()) {
  for (Index row = 0; row < rows_; ++row) {
    for (Index col = 0; col < cols_; ++col) set(row, col, grid(row, col));
  }
}

void Levels::set(Index row, Index col, float level) {
  const auto [entry, is_new] = places_.try_emplace(bits_of(level));
  if (is_new) {
    entry->second = std::ranges::find(table_, bits_of(level), bits_of) - table_.begin();
    if (entry->second == std::ssize(table_)) add_to_table(level);
  }
  put(row * cols_ + col, entry->second);
}

void Levels::read_row(Index row, std::span<float> levels) const {
  for (Index i = row * cols_; float& level : levels) level = at(i++);
}

std::span<const std::uint8_t> Levels::row_of_bytes(Index row) const {
  if (!counts_up_ || !high_.empty()) return {};
  return std::span(low_).subspan(row * cols_, cols_);
}

Levels Levels::mapped(const std::function<double(float)>& change) const {
  Levels result(0, 0, std::vector<float>());
  for (const float level : table_) result.add_to_table(static_cast<float>(change(level)));
  result.rows_ = rows_;
  result.cols_ = cols_;
  result.low_ = low_;
  result.high_ = high_;
  return result;
}

Levels Levels::transposed() const {
  Levels result(0, 0, table_);
  result.rows_ = cols_;
  result.cols_ = rows_;
  result.low_ = transposed_bytes(low_, cols_);
  result.high_ = transposed_bytes(high_, cols_);
  return result;
}

Tensor Levels::as_tensor(DType dtype) const {
  const Tensor codes =
      Tensor::generate(dtype, {std::ssize(table_)}, [&](Index place) { return table_[place]; });
  const std::byte* code_at = codes.data();
  std::vector<std::byte> bytes(low_.size());
  for (Index i = 0; std::byte& code : bytes) code = code_at[place_at(i++)];
  return {dtype, {rows_, cols_}, std::move(bytes)};
}

void Levels::add_to_table(float level) {
  const Index place = std::ssize(table_);
  if (place == kPlacesInByte * kPlacesInByte) throw std::logic_error("too many different levels");
  if (place == kPlacesInByte) high_.resize(low_.size());
  counts_up_ &= bits_of(level) == bits_of(static_cast<float>(place));
  table_.push_back(level);
}

}  // namespace qc
