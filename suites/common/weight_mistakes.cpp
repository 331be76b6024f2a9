#include "suites/common/weight_mistakes.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

namespace qc {
namespace {

using enum MistakeKind;
using Mistakes = std::vector<WeightMistake>;
/// The place that each code of a word is taken from.
using WordOrder = std::array<Index, 8>;

/// AWQ and ExLlama put the even codes of a word first.
constexpr WordOrder kEvenFirst{0, 2, 4, 6, 1, 3, 5, 7};
constexpr WordOrder kEvenFirstUndone{0, 4, 1, 5, 2, 6, 3, 7};

bool known_scales(const WeightMatrix& matrix) {
  const QuantizedMatrix* logical = quantized_of(matrix);
  return logical != nullptr && logical->scheme.quantized();
}

bool known_integers(const WeightMatrix& matrix) {
  return known_scales(matrix) && !quantized_of(matrix)->float_codes;
}

bool integers(const WeightMatrix& matrix) {
  return known_integers(matrix) || matrix.group_at(0, 0).integer_bits != 0;
}

bool quantized(const WeightMatrix& matrix) {
  return known_scales(matrix) || integers(matrix);
}

/// A decoded matrix does not tell how wide its codes are.
bool nibbles(const WeightMatrix& matrix) {
  const QuantizedMatrix* logical = quantized_of(matrix);
  return logical == nullptr || logical->scheme.weights.bits == 4;
}

double code_count(const StoredRow& row) {
  return std::exp2(row.logical->scheme.weights.bits);
}
Index codes_in_word(const StoredRow& row) {
  return 32 / row.logical->scheme.weights.bits;
}

Index in_order(const WordOrder& order, Index index, Index size) {
  const Index word = index / 8 * 8;
  return word + 8 <= size ? word + order[index % 8] : index;
}

/// Sets each entry of a part of the row to `value(row, entry, column)`.
template <class Value>
auto set_each(std::vector<double> StoredRow::* part, Value value) {
  return [=](StoredRow& row) {
    std::vector<double> changed = row.*part;
    for (Index col = 0; col < row.size(); ++col) changed[col] = value(row, changed[col], col);
    row.*part = std::move(changed);
  };
}

/// Takes each group's entry from the row-major position `place(row, block, group)` of its table.
template <class Table, class Place>
auto take_from(std::vector<double> StoredRow::* part, Table QuantizedMatrix::* table, Place place) {
  return set_each(part, [=](const StoredRow& row, double /*entry*/, Index col) {
    const auto cells = (row.logical->*table).cells();
    const Index position =
        place(row, row.logical->block_of(row.index), row.logical->group_map[col]);
    return cells[std::clamp<Index>(position, 0, std::ssize(cells) - 1)];
  });
}

void add_zero_point_mistakes(Mistakes& mistakes) {
  const auto add = [&](const std::string& words, auto applies, auto zero) {
    mistakes.push_back({{kZeroPoint, words},
                        applies,
                        set_each(&StoredRow::zeros, [=](const StoredRow& row, double right, Index) {
                          return zero(row, right);
                        })});
  };
  for (const double step : {1, -1}) {
    const std::string words = fmt::format("zero points are one too {}", step > 0 ? "high" : "low");
    add(words, integers, [=](const StoredRow&, double zero) { return zero + step; });
    add(words + ", and wrap around", known_integers, [=](const StoredRow& row, double zero) {
      return std::fmod(zero + step + code_count(row), code_count(row));
    });
  }
  add("zero points are ignored, and the middle code is taken for each", known_integers,
      [](const StoredRow& row, double) { return code_count(row) / 2; });
  add("no zero point is subtracted", known_integers, [](const StoredRow&, double) { return 0.0; });
  add("a zero point of 0 wraps when it is stored less one, and comes back above the highest code",
      known_integers,
      [](const StoredRow& row, double zero) { return zero == 0 ? code_count(row) : zero; });
  add("zero points are added, not subtracted", known_integers,
      [](const StoredRow&, double zero) { return -zero; });
}

void add_zero_point_places(Mistakes& mistakes) {
  const auto add = [&](const Cause& cause, auto place) {
    mistakes.push_back(
        {cause, known_integers, take_from(&StoredRow::zeros, &QuantizedMatrix::zeros, place)});
  };
  add({kZeroPoint, "zero points are not unpacked: the first of each word serves for all"},
      [](const StoredRow& row, Index block, Index group) {
        return (block - block % codes_in_word(row)) * row.logical->groups() + group;
      });
  add({kZeroPoint, "each row's first zero point is used for all its groups"},
      [](const StoredRow& row, Index block, Index) { return block * row.logical->groups(); });
  for (const WordOrder& order : {kEvenFirst, kEvenFirstUndone}) {
    add({kPackedLayout,
         "packed zero points are read with or without the interleave 0 2 4 6 1 3 5 7, against how "
         "they are stored"},
        [=](const StoredRow& row, Index block, Index group) {
          return in_order(order, block, row.logical->zeros.rows()) * row.logical->groups() + group;
        });
  }
  for (const bool groups_first : {true, false}) {
    add({kPackedLayout, "the words of packed zero points are read transposed"},
        [=](const StoredRow& row, Index block, Index group) {
          const Index per_word = codes_in_word(row);
          const Index words = ceil_div(row.logical->zeros.rows(), per_word);
          const Index groups = row.logical->groups();
          const Index read =
              groups_first ? group * words + block / per_word : block / per_word * groups + group;
          const Index word = groups_first ? read / groups : read % words;
          return (word * per_word + block % per_word) * groups +
                 (groups_first ? read % groups : read / words);
        });
  }
}

void add_code_mistakes(Mistakes& mistakes) {
  const auto along_row = [&](const std::string& words, const WordOrder& order) {
    mistakes.push_back({{kPackedLayout, words},
                        nibbles,
                        set_each(&StoredRow::codes, [=](const StoredRow& row, double, Index col) {
                          return row.codes[in_order(order, col, row.size())];
                        })});
  };
  along_row("the two nibbles of each byte are swapped", {1, 0, 3, 2, 5, 4, 7, 6});
  along_row("each word of codes is read from its high end", {7, 6, 5, 4, 3, 2, 1, 0});
  along_row("the bytes of each word of codes are in the opposite order", {6, 7, 4, 5, 2, 3, 0, 1});
  along_row("codes are interleaved 0 2 4 6 1 3 5 7 in each word, and read in plain order",
            kEvenFirst);
  along_row("codes are in plain order in each word, and read as interleaved 0 2 4 6 1 3 5 7",
            kEvenFirstUndone);

  const auto from_facts = [&](const std::string& words, auto applies, auto code) {
    mistakes.push_back({{kPackedLayout, words}, applies, set_each(&StoredRow::codes, code)});
  };
  for (const WordOrder& order : {kEvenFirst, kEvenFirstUndone}) {
    from_facts(
        "codes that are packed along the outputs are read with or without the interleave 0 2 4 6 1 "
        "3 5 7, against how they are stored",
        known_integers, [=](const StoredRow& row, double, Index col) {
          return row.logical->levels(in_order(order, row.index, row.logical->rows()), col);
        });
  }
  from_facts("the weights are read transposed", quantized_of,
             [](const StoredRow& row, double, Index col) {
               return row.logical->levels.cells()[col * row.logical->rows() + row.index];
             });
  from_facts("codes are read as signed where they are unsigned, or the reverse", known_integers,
             [](const StoredRow& row, double code, Index) {
               return std::fmod(code + code_count(row) / 2, code_count(row));
             });
  from_facts("unsigned codes are sign-extended", known_integers,
             [](const StoredRow& row, double code, Index) {
               return 2 * code < code_count(row) ? code : code - code_count(row);
             });
  from_facts("the sign bit of each code is lost", known_scales,
             [](const StoredRow&, double code, Index) { return std::abs(code); });
}

void add_scale_places(Mistakes& mistakes) {
  mistakes.push_back({{kScaleLayout, "each row's first scale is used for all its groups"},
                      quantized,
                      set_each(&StoredRow::scales,
                               [](const StoredRow& row, double, Index) { return row.scales[0]; })});
  const auto add = [&](const std::string& words, auto place) {
    mistakes.push_back({{kScaleLayout, words},
                        known_scales,
                        take_from(&StoredRow::scales, &QuantizedMatrix::scales,
                                  [=](const StoredRow& row, Index block, Index group) {
                                    return place(*row.logical, block, group);
                                  })});
  };
  using LogicalValues = const QuantizedMatrix&;
  add("one scale is read for two groups",
      [](LogicalValues m, Index block, Index group) { return block * m.groups() + group / 2 * 2; });
  add("the last group of each row takes its neighbour's scale",
      [](LogicalValues m, Index block, Index group) {
        return block * m.groups() + std::min(group, std::max<Index>(m.groups() - 2, 0));
      });
  add("each group takes the scale of the one before",
      [](LogicalValues m, Index block, Index group) {
        return block * m.groups() + std::max<Index>(group - 1, 0);
      });
  add("each group takes the scale of the next", [](LogicalValues m, Index block, Index group) {
    return block * m.groups() + std::min(group + 1, m.groups() - 1);
  });
  add("the first row of scales is used for all rows",
      [](LogicalValues, Index, Index group) { return group; });
  add("rows of scales are swapped in pairs",
      [](LogicalValues m, Index block, Index group) { return (block ^ 1) * m.groups() + group; });
  add("row-major scales are read as column-major",
      [](LogicalValues m, Index block, Index group) { return group * m.scales.rows() + block; });
  add("column-major scales are read as row-major", [](LogicalValues m, Index block, Index group) {
    const Index read = block * m.groups() + group;
    return read % m.scales.rows() * m.groups() + read / m.scales.rows();
  });
}

void add_scale_encodings(Mistakes& mistakes) {
  const auto add = [&](const std::string& words, auto applies, auto scale) {
    mistakes.push_back({{kScaleEncoding, words},
                        applies,
                        set_each(&StoredRow::scales, [=](const StoredRow& row, double right,
                                                         Index) { return scale(row, right); })});
  };
  const auto has_matrix_scale = [](const WeightMatrix& matrix) {
    return known_scales(matrix) && quantized_of(matrix)->matrix_scale != 1;
  };
  add("weights are half what they should be, as when e4m3fn bytes are read as e4m3fnuz", quantized,
      [](const StoredRow&, double scale) { return scale / 2; });
  add("weights are twice what they should be, as when e4m3fnuz bytes are read as e4m3fn", quantized,
      [](const StoredRow&, double scale) { return scale * 2; });
  add("codes are divided by their scales", quantized,
      [](const StoredRow&, double scale) { return 1 / scale; });
  add("the scales are not applied", quantized, [](const StoredRow&, double) { return 1.0; });
  add("the exponent byte of each scale is taken for its value", known_scales,
      [](const StoredRow&, double scale) { return 127 + std::log2(scale); });
  add("the global scale is not applied", has_matrix_scale,
      [](const StoredRow& row, double scale) { return scale / row.logical->matrix_scale; });
  add("the global scale is taken for its reciprocal", has_matrix_scale,
      [](const StoredRow& row, double scale) {
        return scale / row.logical->matrix_scale / row.logical->matrix_scale;
      });
}

void add_act_order_mistake(Mistakes& mistakes) {
  mistakes.push_back(
      {{kSharding, "act-order is ignored: groups are taken to be runs of columns"},
       [](const WeightMatrix& matrix) {
         return known_scales(matrix) && !std::ranges::is_sorted(quantized_of(matrix)->group_map);
       },
       [](StoredRow& row) {
         const Index block = row.logical->block_of(row.index);
         for (Index col = 0; col < row.size(); ++col) {
           row.scales[col] =
               row.logical->scales(block, col / row.logical->scheme.weights.group_size);
           row.zeros[col] = row.logical->zeros(block, col / row.logical->scheme.weights.group_size);
         }
       }});
}

void add_tail_mistakes(Mistakes& mistakes) {
  for (const Index tile : {256, 128, 64, 32, 16, 8, 1}) {
    for (const double times : {0, 2}) {
      const std::string tail =
          tile == 1 ? "the last element of K"
                    : fmt::format("the last tile of {} along K, whole or not,", tile);
      mistakes.push_back(
          {{kUninitialised, tail + (times == 0 ? " is left out" : " is added twice")},
           [=](const WeightMatrix& matrix) { return matrix.cols() > tile; },
           set_each(&StoredRow::scales, [=](const StoredRow& row, double scale, Index col) {
             return col / tile == (row.size() - 1) / tile ? times * scale : scale;
           })});
    }
  }
}

}  // namespace

std::span<const WeightMistake> weight_mistakes() {
  static const Mistakes mistakes = [] {
    Mistakes all;
    for (const auto add :
         {add_zero_point_mistakes, add_code_mistakes, add_act_order_mistake, add_scale_places,
          add_scale_encodings, add_zero_point_places, add_tail_mistakes})
      add(all);
    return all;
  }();
  return mistakes;
}

}  // namespace qc
