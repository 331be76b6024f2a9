// compressed-tensors, format "pack-quantized": integer codes in 32-bit words, low bits first.

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "references/formats/layouts/decoder.hpp"

namespace qc {
namespace {

constexpr Index kWordBits = 32;
constexpr Index kLargestSize = Index{1} << 31;

class PackedWeights final : public WeightMatrix {
 public:
  PackedWeights(const StoredModule& module, const Scheme& scheme, Index rows, Index cols,
                std::vector<Index> group_of)
      : WeightMatrix(rows, cols),
        bits_(scheme.bits),
        per_word_(kWordBits / bits_),
        groups_(scheme.group_size == 0 ? 1 : ceil_div(cols, scheme.group_size)),
        group_of_(std::move(group_of)),
        codes_(module.tensor("weight_packed", DType::kI32, {rows, ceil_div(cols, per_word_)})),
        scales_(module.float_tensor("weight_scale", {rows, groups_})) {
    if (scheme.symmetric) return;
    zeros_ = module.tensor("weight_zero_point", DType::kI32, {ceil_div(rows, per_word_), groups_});
  }

  void dequantize_row(Index row, std::span<double> values) const override {
    std::vector<double> scale(groups_);
    std::vector<double> zero(groups_);
    for (Index group = 0; group < groups_; ++group) {
      scale[group] = integer_step(row, group);
      zero[group] = zeros_ ? slot(*zeros_, row / per_word_ * groups_ + group, row % per_word_)
                           : 1U << (bits_ - 1);
    }
    Index word = row * codes_.shape()[1];
    for (Index first = 0; first < cols(); first += per_word_, ++word) {
      for (Index col = first; col < std::min(first + per_word_, cols()); ++col) {
        const Index group = group_of_[col];
        values[col] = scale[group] * (slot(codes_, word, col - first) - zero[group]);
      }
    }
  }

  Index group_of(Index col) const override { return group_of_[col]; }
  double integer_step(Index row, Index group) const override {
    return scales_.at(row * groups_ + group);
  }

 private:
  std::uint32_t slot(const Tensor& words, Index word, Index position) const {
    std::uint32_t bits = 0;
    std::memcpy(&bits, words.data() + word * sizeof bits, sizeof bits);
    return (bits >> (position * bits_)) & ((1U << bits_) - 1);
  }

  Index bits_;
  Index per_word_;
  Index groups_;
  std::vector<Index> group_of_;
  Tensor codes_;
  Tensor scales_;
  std::optional<Tensor> zeros_;
};

Scheme scheme_of(const JsonView& weights) {
  if (const JsonView type = weights["type"]; type.text_or("int") != "int") {
    type.reject("is " + type.text() + ", but only int is supported for packed weights");
  }
  Scheme scheme{.bits = weights["num_bits"].integer(),
                .symmetric = weights["symmetric"].boolean_or(true)};
  if (scheme.bits != 4 && scheme.bits != 8) {
    weights["num_bits"].reject(fmt::format("is {}, but only 4 and 8 are supported", scheme.bits));
  }
  scheme.layout = fmt::format("compressed-tensors-int{}", scheme.bits);

  const JsonView size = weights["group_size"];
  const std::string strategy =
      weights["strategy"].text_or(size.integer_or(-1) > 0 ? "group" : "channel");
  if (strategy == "group") {
    scheme.group_size = size.integer_in(1, kLargestSize);
  } else if (strategy != "channel") {
    weights["strategy"].reject("is " + strategy + ", but only group and channel are supported");
  }
  return scheme;
}

/// Of the config's groups, the one whose sizes fit the module's tensors. If none does, the nearest,
/// so that the error which follows is about the tensor that differs.
Scheme scheme_fitting(const StoredModule& module, Index rows, Index cols) {
  const JsonView groups = module.checkpoint().quantization_config()["config_groups"];
  std::vector<Scheme> schemes;
  for (const auto& [name, group] : groups.members()) {
    const JsonView weights = group["weights"];
    const bool packed = group["format"].text_or("pack-quantized") == "pack-quantized";
    if (weights.present() && packed) schemes.push_back(scheme_of(weights));
  }
  if (schemes.empty())
    groups.reject("has no pack-quantized group, the only supported packed format");

  return std::ranges::max(schemes, {}, [&](const Scheme& scheme) {
    const Shape codes{rows, ceil_div(cols, kWordBits / scheme.bits)};
    const Shape scales{rows, scheme.group_size == 0 ? 1 : ceil_div(cols, scheme.group_size)};
    return std::tuple(module.tensor("weight_packed").shape() == codes,
                      module.tensor("weight_scale").shape() == scales,
                      module.has("weight_zero_point") != scheme.symmetric);
  });
}

/// The stored map, unless it holds -1, which the library leaves in one that was never filled.
std::optional<std::vector<Index>> stored_group_map(const StoredModule& module, Index cols,
                                                   Index groups) {
  if (!module.has("weight_g_idx")) return std::nullopt;
  const Tensor& stored = module.tensor("weight_g_idx", DType::kI32, {cols});
  std::vector<Index> map(cols);
  for (Index col = 0; col < cols; ++col) map[col] = static_cast<Index>(stored.at(col));
  if (std::ranges::count(map, -1) != 0) return std::nullopt;
  if (std::ranges::min(map) < 0 || std::ranges::max(map) >= groups) {
    module.reject("weight_g_idx", fmt::format("names a group outside 0 to {}", groups - 1));
  }
  return map;
}

}  // namespace

std::optional<DecodedModule> decode_pack_quantized(const StoredModule& module) {
  if (!module.has("weight_packed")) return std::nullopt;

  const Tensor& shape = module.tensor("weight_shape");
  const Index most_cols = std::ssize(module.tensor("weight_packed").bytes()) * 2;
  const auto plausible = [&](double size) {
    return size >= 1 && size <= static_cast<double>(most_cols);
  };
  if (shape.size() != 2 || !plausible(shape.at(0)) || !plausible(shape.at(1))) {
    module.reject("weight_shape", "does not hold the two sizes of weight_packed");
  }
  const auto rows = static_cast<Index>(shape.at(0));
  const auto cols = static_cast<Index>(shape.at(1));

  Scheme scheme = scheme_fitting(module, rows, cols);
  const Index width = scheme.group_size == 0 ? cols : scheme.group_size;
  std::optional<std::vector<Index>> map = stored_group_map(module, cols, ceil_div(cols, width));
  scheme.act_order = map.has_value();
  if (!map) {
    map.emplace(cols);
    for (Index col = 0; col < cols; ++col) (*map)[col] = col / width;
  }
  return DecodedModule{
      scheme, std::make_shared<PackedWeights>(module, scheme, rows, cols, *std::move(map))};
}

}  // namespace qc
