#include "references/formats/methods/outline.hpp"

#include <algorithm>

#include "references/formats/layouts/decoder.hpp"

namespace qc {

MatrixSize Outline::size_of(const Shape& codes) const {
  return {codes[codes.size() - 2], codes.back() * qc::size_of(words.front()) * 8 / bits};
}

std::vector<TensorSpec> Outline::tensors(MatrixSize size, const Shape& stacked) const {
  Shape rows = stacked;
  rows.push_back(size.rows);
  Shape codes = rows;
  codes.push_back(ceil_div(size.cols * bits, qc::size_of(words.front()) * 8));
  Shape table = rows;
  if (group_size > 0) table.push_back(ceil_div(size.cols, group_size));

  std::vector<TensorSpec> specs{{"weight", words, {codes}}};
  for (const std::string& suffix : tables) specs.push_back({suffix, table_types, {table}});
  return specs;
}

MatrixSize Outline::alignment() const {
  return {1, std::max<Index>(group_size, 1)};
}

}  // namespace qc
