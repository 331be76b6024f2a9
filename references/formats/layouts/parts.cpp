#include "references/formats/layouts/parts.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "references/base/text.hpp"

namespace qc {
namespace {

class ScaledWeights final : public WeightMatrix {
 public:
  ScaledWeights(const Scheme& scheme, MatrixSize size, WeightParts parts)
      : WeightMatrix(size.rows, size.cols),
        block_rows_(scheme.weights.block_rows == 0 ? size.rows : scheme.weights.block_rows),
        group_size_(scheme.weights.group_size == 0 ? size.cols : scheme.weights.group_size),
        parts_(std::move(parts)) {
    // GPTQ stores a map even where the groups are runs, and runs are read faster.
    bool runs = true;
    for (Index col = 0; const Index group : parts_.group_map) runs &= group == col++ / group_size_;
    if (runs) parts_.group_map = {};
  }

  void dequantize_row(Index row, std::span<double> values) const override {
    const Index block = row / block_rows_;
    const auto zero_of = [&](Index group) { return parts_.zero ? parts_.zero(block, group) : 0; };
    std::vector<std::byte> scratch;
    const std::byte* codes = parts_.codes.read(row, scratch);
    const CodeLevels& levels = *parts_.codes.levels;
    const Index groups = ceil_div(cols(), group_size_);
    if (parts_.group_map.empty()) {
      for (Index group = 0; group < groups; ++group) {
        const Index first = group * group_size_;
        levels.dequantize(codes, {first, std::min(group_size_, cols() - first)},
                          parts_.scale(block, group), zero_of(group), values.data());
      }
      return;
    }
    std::vector<std::pair<double, double>> scale_and_zero(groups);
    for (Index group = 0; group < groups; ++group)
      scale_and_zero[group] = {parts_.scale(block, group), zero_of(group)};
    levels.dequantize(codes, {0, cols()}, 1, 0, values.data());
    for (Index col = 0; double& value : values) {
      const auto [scale, zero] = scale_and_zero[parts_.group_map[col++]];
      value = scale * (value - zero);
    }
  }

  Index group_of(Index col) const override {
    return parts_.group_map.empty() ? col / group_size_ : parts_.group_map[col];
  }
  double integer_step(Index row, Index group) const override {
    return parts_.zero ? parts_.scale(row / block_rows_, group) : 0;
  }

 private:
  Index block_rows_;
  Index group_size_;
  WeightParts parts_;
};

std::uint64_t word_at(const Tensor& words, Index index) {
  std::uint32_t word = 0;
  std::memcpy(&word, words.data() + index * sizeof word, sizeof word);
  return word;
}

}  // namespace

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

std::function<double(Index, Index)> scale_table(Tensor scales, Index groups) {
  return [scales = std::move(scales), groups](Index block, Index group) {
    return scales.at(block * groups + group);
  };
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

std::optional<ActivationQuantization> compressed_tensors_activations(const JsonView& group) {
  const JsonView inputs = group["input_activations"];
  if (!inputs.present()) return std::nullopt;
  const JsonView dynamic = inputs["dynamic"];
  const std::string strategy = inputs["strategy"].text_or("");
  const Index bits = inputs["num_bits"].integer_or(8);
  const std::string type = inputs["type"].text_or("int");
  ActivationQuantization result{
      {.element = type == "int"                  ? Element::kInteger
                  : type == "float" && bits == 8 ? Element::kE4m3
                                                 : Element::kUnknown,
       .bits = bits,
       .group_size = strategy == "group" ? inputs["group_size"].integer_or(0) : 0,
       .block_rows = strategy == "tensor" ? 0 : 1,
       .symmetric = inputs["symmetric"].boolean_or(true)},
      !dynamic.is_text() && !dynamic.boolean_or(false)};
  if (!lists("tensor token group", strategy)) result.element = Element::kUnknown;
  return result;
}

std::optional<ActivationQuantization> quark_activations(const JsonView& layer) {
  if (!layer.first_of({"input_tensors", "output_tensors"}).present()) return std::nullopt;
  const JsonView inputs = layer["input_tensors"];
  Quantization codes{.element = Element::kUnknown};
  if (!inputs.is_object()) return ActivationQuantization{codes};
  const std::string form = inputs["dtype"].text_or("") + " " + inputs["qscheme"].text_or("");
  if (form == "fp8_e4m3 per_tensor") codes = kFp8ByTensor;
  if (form == "fp8_e4m3 per_channel") codes = kFp8ByRow;
  if (form == "fp4 per_group" && inputs["group_size"].integer_or(0) == kMxFp4.group_size)
    codes = kMxFp4;
  return ActivationQuantization{codes, !inputs["is_dynamic"].boolean_or(false)};
}

JsonView quark_weight_spec(const JsonView& config, const JsonView& layer) {
  const bool real = config["export"]["weight_format"].text_or("real_quantized") == "real_quantized";
  return real && layer["weight"].is_object() ? layer["weight"] : JsonView();
}

}  // namespace qc
