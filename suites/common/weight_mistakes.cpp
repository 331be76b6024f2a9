#include "suites/common/weight_mistakes.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "suites/common/index_mistakes.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"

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
  add("zero points are subtracted twice", known_integers,
      [](const StoredRow&, double zero) { return 2 * zero; });
  add("the top bit of each zero point is lost", known_integers,
      [](const StoredRow& row, double zero) { return std::fmod(zero, code_count(row) / 2); });
  add("zero points are sign-extended", known_integers, [](const StoredRow& row, double zero) {
    return 2 * zero < code_count(row) ? zero : zero - code_count(row);
  });
  mistakes.push_back({{kZeroPoint, "zero points are subtracted after the scale, not before it"},
                      known_integers,
                      set_each(&StoredRow::zeros, [](const StoredRow& row, double zero, Index col) {
                        return zero / row.scales[col];
                      })});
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
  along_row("the two halves of each word of codes are swapped", {4, 5, 6, 7, 0, 1, 2, 3});
  along_row("the low nibble of each byte serves for both", {0, 0, 2, 2, 4, 4, 6, 6});
  along_row("the high nibble of each byte serves for both", {1, 1, 3, 3, 5, 5, 7, 7});
  along_row("the first half of each word of codes serves for both", {0, 1, 2, 3, 0, 1, 2, 3});
  along_row("the first code of each word serves for all", {0, 0, 0, 0, 0, 0, 0, 0});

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
               return row.logical->levels.at(col * row.logical->rows() + row.index);
             });
  from_facts("codes are read as signed where they are unsigned, or the reverse", known_integers,
             [](const StoredRow& row, double code, Index) {
               return std::fmod(code + code_count(row) / 2, code_count(row));
             });
  from_facts("unsigned codes are sign-extended", known_integers,
             [](const StoredRow& row, double code, Index) {
               return 2 * code < code_count(row) ? code : code - code_count(row);
             });
  from_facts("the top bit of each code is masked off", known_integers,
             [](const StoredRow& row, double code, Index) {
               return std::fmod(code, code_count(row) / 2);
             });
  from_facts("the lowest bit of each code is masked off", known_integers,
             [](const StoredRow&, double code, Index) { return code - std::fmod(code, 2); });
  from_facts("a code's mask takes in the next code too", known_integers,
             [](const StoredRow& row, double code, Index col) {
               const bool is_last = (col + 1) % codes_in_word(row) == 0 || col + 1 == row.size();
               return is_last ? code : code + code_count(row) * row.codes[col + 1];
             });
  from_facts("the first row of codes is used for all rows", quantized_of,
             [](const StoredRow& row, double, Index col) { return row.logical->levels(0, col); });
  from_facts("the sign bit of each code is lost", known_scales,
             [](const StoredRow&, double code, Index) { return std::abs(code); });
}

void add_scale_places(Mistakes& mistakes) {
  mistakes.push_back({{kScaleLayout, "each row's first scale is used for all its groups"},
                      quantized,
                      set_each(&StoredRow::scales,
                               [](const StoredRow& row, double, Index) { return row.scales[0]; })});
  std::ranges::copy(table_mistakes(), std::back_inserter(mistakes));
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
  add("the scales are applied twice", quantized,
      [](const StoredRow&, double scale) { return scale * scale; });
  add("the signs of the scales are lost", known_scales,
      [](const StoredRow&, double scale) { return std::abs(scale); });
  add("the scales' mantissas are lost", known_scales, [](const StoredRow&, double scale) {
    return std::copysign(std::exp2(std::logb(scale)), scale);
  });
  for (const auto& [stored, read] :
       {std::pair(DType::kBF16, DType::kF16), std::pair(DType::kF16, DType::kBF16)}) {
    add(fmt::format("{} scales are read as {}", name_of(stored), name_of(read)), known_scales,
        [from = stored, to = read](const StoredRow&, double scale) {
          return reinterpreted(scale, from, to);
        });
  }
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

}  // namespace

std::span<const WeightMistake> weight_mistakes() {
  static const Mistakes mistakes = [] {
    Mistakes all;
    for (const auto add : {add_zero_point_mistakes, add_code_mistakes, add_act_order_mistake,
                           add_scale_places, add_scale_encodings, add_zero_point_places})
      add(all);
    std::ranges::copy(loop_mistakes(), std::back_inserter(all));
    return all;
  }();
  return mistakes;
}

}  // namespace qc
