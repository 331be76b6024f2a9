#include "references/formats/layouts/parts.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include <fmt/core.h>

namespace qc {
namespace {

class ScaledWeights final : public WeightMatrix {
 public:
  ScaledWeights(const Scheme& scheme, MatrixSize size, WeightParts parts)
      : WeightMatrix(size.rows, size.cols),
        bits_(scheme.weights.bits),
        block_rows_(scheme.weights.block_rows == 0 ? size.rows : scheme.weights.block_rows),
        group_size_(scheme.weights.group_size == 0 ? size.cols : scheme.weights.group_size),
        groups_(ceil_div(size.cols, group_size_)),
        parts_(std::move(parts)) {
    // GPTQ stores a map even where the groups are runs, and runs are read faster.
    bool runs = true;
    for (Index col = 0; const Index group : parts_.group_map) runs &= group == col++ / group_size_;
    if (runs) parts_.group_map = {};
  }

  void dequantize_row(Index row, std::span<double> values) const override {
    const Index block = row / block_rows_;
    const auto zero_of = [&](Index group) {
      return parts_.zero ? parts_.zero->at(block, group) : 0;
    };
    std::vector<std::byte> scratch;
    const std::byte* codes = parts_.codes.read(row, scratch);
    const CodeLevels& levels = *parts_.codes.levels;
    if (parts_.group_map.empty()) {
      for (Index group = 0; group < groups_; ++group) {
        const Index first = group * group_size_;
        levels.dequantize(codes, {first, std::min(group_size_, cols() - first)},
                          parts_.scale.at(block, group), zero_of(group), values.data());
      }
      return;
    }
    std::vector<std::pair<double, double>> scale_and_zero(groups_);
    for (Index group = 0; group < groups_; ++group)
      scale_and_zero[group] = {parts_.scale.at(block, group), zero_of(group)};
    levels.dequantize(codes, {0, cols()}, 1, 0, values.data());
    for (Index col = 0; double& value : values) {
      const auto [scale, zero] = scale_and_zero[parts_.group_map[col++]];
      value = scale * (value - zero);
    }
  }

  Index group_of(Index col) const override {
    return parts_.group_map.empty() ? col / group_size_ : parts_.group_map[col];
  }
  Group group_at(Index row, Index group) const override {
    const Index block = row / block_rows_;
    if (!parts_.zero) return {parts_.scale.at(block, group)};
    return {parts_.scale.at(block, group), parts_.zero->at(block, group), bits_};
  }

  Index coded_group_size() const override {
    const bool integers = has_levels(4) || has_levels(8);
    return integers && parts_.zero && parts_.group_map.empty() ? group_size_ : 0;
  }
  void read_coded(Index row, CodedRow& coded) const override {
    coded.type = has_levels(4) ? CodedRow::Levels::kNibbles : CodedRow::Levels::kBytes;
    coded.levels = parts_.codes.read(row, coded.gathered);
    coded.scales.resize(groups_);
    coded.zero_points.resize(groups_);
    const Index block = row / block_rows_;
    parts_.scale.read(block, coded.scales);
    parts_.zero->read(block, coded.zero_points);
  }

 private:
  bool has_levels(Index bits) const { return parts_.codes.levels == &integer_levels(bits); }

  Index bits_;
  Index block_rows_;
  Index group_size_;
  Index groups_;
  WeightParts parts_;
};

std::uint64_t word_at(const Tensor& words, Index index) {
  std::uint32_t word = 0;
  std::memcpy(&word, words.data() + index * sizeof word, sizeof word);
  return word;
}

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
  // Every 64-bit processor has vectors of this size.
  using Pair [[gnu::vector_size(16)]] = double;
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

double GroupTable::at(Index block, Index group) const {
  if (const auto* stored = std::get_if<Stored>(&source_))
    return stored->table.at(block * stored->groups + group);
  if (const auto* rule = std::get_if<Computed>(&source_)) return (*rule)(block, group);
  return std::get<double>(source_);
}

void GroupTable::read(Index block, std::span<double> groups) const {
  if (const auto* stored = std::get_if<Stored>(&source_)) {
    stored->table.read(block * stored->groups, 1, groups);
  } else if (const auto* rule = std::get_if<Computed>(&source_)) {
    for (Index group = 0; double& value : groups) value = (*rule)(block, group++);
  } else {
    std::ranges::fill(groups, std::get<double>(source_));
  }
}

SharedWeights weights_from(const Scheme& scheme, MatrixSize size, WeightParts parts) {
  return std::make_shared<ScaledWeights>(scheme, size, std::move(parts));
}

std::uint32_t packed_code(const Tensor& words, Index first, Index stride, Index position,
                          Index bits) {
  const Index word = first + position * bits / kWordBits * stride;
  const Index shift = position * bits % kWordBits;
  std::uint64_t window = word_at(words, word);
  if (shift + bits > kWordBits) window |= word_at(words, word + stride) << kWordBits;
  return static_cast<std::uint32_t>(window >> shift) & ((1U << bits) - 1);
}

std::vector<Index> stored_group_map(const StoredModule& module, std::string_view suffix,
                                    Index groups) {
  if (!module.has(suffix)) return {};
  const Tensor stored = module.tensor(suffix);
  std::vector<Index> map(stored.size());
  for (Index col = 0; Index& group : map) group = static_cast<Index>(stored.at(col++));
  if (std::ranges::count(map, -1) != 0) return {};
  if (std::ranges::min(map) < 0 || std::ranges::max(map) >= groups) {
    module.reject(suffix, fmt::format("names a group outside 0 to {}", groups - 1));
  }
  return map;
}

GroupTable exponent_table(Tensor scales, Index groups) {
  return [scales = std::move(scales), groups](Index block, Index group) {
    return load_element(DType::kF8E8M0, scales.data() + block * groups + group);
  };
}

double positive_scalar(const StoredModule& module, std::string_view suffix) {
  const double value = module.tensor(suffix).at(0);
  if (!(value > 0) || std::isinf(value)) module.reject(suffix, "is not positive");
  return value;
}

Quantization in_blocks(Quantization codes, const JsonView& sizes) {
  const std::vector<JsonView> sides = sizes.items();
  if (sides.size() != 2) sizes.reject("must hold two sizes");
  codes.block_rows = sides[0].integer_in(1, kLargestGroup);
  codes.group_size = sides[1].integer_in(1, kLargestGroup);
  return codes;
}

Index group_size_in(const JsonView& setting) {
  return setting.integer() == -1 ? 0 : setting.integer_in(1, kLargestGroup);
}

std::optional<MatrixSize> size_by_rows(const std::optional<Shape>& codes, Index per_element) {
  if (!codes || codes->size() != 2) return std::nullopt;
  return MatrixSize{codes->front(), codes->back() * per_element};
}

MatrixSize whole_groups(const Scheme& scheme, MatrixSize packed) {
  // With a group map every rank keeps all the scales, so its columns may end anywhere.
  const Index group = scheme.act_order ? 1 : std::max<Index>(scheme.weights.group_size, 1);
  return {std::lcm(packed.rows, std::max<Index>(scheme.weights.block_rows, 1)),
          std::lcm(packed.cols, group)};
}

std::vector<DType> scale_types() {
  return {DType::kF32, DType::kF16, DType::kBF16};
}

TensorSpec scalar_spec(std::string suffix, bool required) {
  return {std::move(suffix), scale_types(), {Shape{}, Shape{1}}, required};
}

Decoder unpacked_decoder(std::string id, std::string method, decltype(Decoder::scheme_in) scheme_in,
                         decltype(Decoder::tensors) tensors, decltype(Decoder::decode) decode) {
  const auto size = [](const Scheme&, const ShapeOf& of) { return size_by_rows(of("weight"), 1); };
  const auto alignment = [](const Scheme& scheme) { return whole_groups(scheme); };
  return {std::move(id), std::move(method), scheme_in, tensors, size, alignment, decode};
}

}  // namespace qc
