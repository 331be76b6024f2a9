// bitsandbytes' NF4: the matrix as one run of codes, the first of two in the high half of a byte,
// with a scale for each block of the run. Its size and that of a block are in a tensor of JSON.

#include <bit>

#include "references/formats/layouts/parts.hpp"

namespace qc {
namespace {

constexpr std::string_view kPlain = "bitsandbytes-nf4";
constexpr std::string_view kNested = "bitsandbytes-nf4-nested";
constexpr std::string_view kState = "weight.quant_state.bitsandbytes__nf4";
constexpr Index kUsualBlock = 64;
constexpr Index kLargestBlock = 4096;
/// The scales that share a second scale.
constexpr Index kNestedBlock = 256;

class FlatWeights final : public WeightMatrix {
 public:
  FlatWeights(MatrixSize size, Index block, Tensor codes, const Tensor& levels,
              std::function<double(Index block)> scale)
      : WeightMatrix(size.rows, size.cols),
        block_(block),
        codes_(std::move(codes)),
        scale_(std::move(scale)) {
    for (Index code = 0; double& level : levels_) level = levels.at(code++);
  }

  void dequantize_row(Index row, std::span<double> values) const override {
    const Index first = row * cols();
    double scale = 0;
    for (Index at = first; double& value : values) {
      if (at == first || at % block_ == 0) scale = scale_(at / block_);
      const auto byte = std::to_integer<std::size_t>(codes_.data()[at / 2]);
      value = scale * levels_[at++ % 2 == 0 ? byte / 16 : byte % 16];
    }
  }

  /// Groups are blocks only where no block crosses from one row into the next.
  Index group_of(Index col) const override { return col / block_; }
  Group group_at(Index row, Index group) const override {
    return {scale_(row * cols() / block_ + group)};
  }

 private:
  Index block_;
  Tensor codes_;
  std::array<double, 16> levels_{};
  std::function<double(Index)> scale_;
};

std::optional<Scheme> scheme_in(const JsonView& config, const JsonView& /*entry*/) {
  if (!config.first_of({"load_in_4bit", "_load_in_4bit"}).boolean_or(false) ||
      config["bnb_4bit_quant_type"].text_or("fp4") != "nf4" ||
      config["bnb_4bit_quant_storage"].text_or("uint8") != "uint8")
    return std::nullopt;
  const bool nested = config["bnb_4bit_use_double_quant"].boolean_or(false);
  return Scheme{std::string(nested ? kNested : kPlain), nf4_blocks(kUsualBlock)};
}

std::vector<TensorSpec> tensors(const Scheme& scheme, MatrixSize size) {
  const Index count = size.rows * size.cols;
  const Index blocks = ceil_div(count, std::max<Index>(scheme.weights.group_size, 1));
  const bool nested = scheme.layout == kNested;
  std::vector<TensorSpec> specs{
      {"weight", {DType::kU8}, {{ceil_div(count, 2), 1}}},
      {"weight.absmax", {nested ? DType::kU8 : DType::kF32}, {{blocks}}},
      {"weight.quant_map", {DType::kF32}, {{16}}},
      {std::string(kState), {DType::kU8}, {}},
  };
  if (nested) {
    specs.push_back({"weight.nested_absmax", {DType::kF32}, {{ceil_div(blocks, kNestedBlock)}}});
    specs.push_back({"weight.nested_quant_map", {DType::kF32}, {{256}}});
  }
  return specs;
}

JsonView state_of(const StoredModule& module) {
  const Tensor state = module.tensor(kState);
  std::string text(state.bytes().size(), ' ');
  std::ranges::transform(state.bytes(), text.begin(), std::to_integer<char>);
  return JsonView::parse(text, module.checkpoint().directory() / module.full_name(kState));
}

MatrixSize stored_size(const StoredModule& module) {
  const JsonView shape = state_of(module)["shape"];
  if (shape.size() != 2) shape.reject("must hold two sizes");
  const Index room = 2 * module.tensor("weight").size();
  const Index rows = shape.items()[0].integer_in(1, room);
  return {rows, shape.items()[1].integer_in(1, room / rows)};
}

Index stored_group_size(const StoredModule& module) {
  const JsonView size = state_of(module)["blocksize"];
  if (!std::has_single_bit(static_cast<std::uint64_t>(size.integer_in(2, kLargestBlock))))
    size.reject("is no power of two");
  return size.integer();
}

/// The library rounds both steps to float32, and the result is the scale of every kernel.
std::function<double(Index)> nested_scales(const StoredModule& module) {
  const JsonView state = state_of(module);
  state["nested_blocksize"].integer_in(kNestedBlock, kNestedBlock);
  return [offset = round_to(DType::kF32, state["nested_offset"].real()),
          codes = module.tensor("weight.absmax"), levels = module.tensor("weight.nested_quant_map"),
          scales = module.tensor("weight.nested_absmax")](Index block) {
    const double level = levels.at(static_cast<Index>(codes.at(block)));
    return round_to(DType::kF32,
                    round_to(DType::kF32, level * scales.at(block / kNestedBlock)) + offset);
  };
}

SharedWeights decode(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  std::function<double(Index)> scale = [scales = module.tensor("weight.absmax")](Index block) {
    return scales.at(block);
  };
  if (scheme.layout == kNested) scale = nested_scales(module);
  return std::make_shared<FlatWeights>(size, scheme.weights.group_size, module.tensor("weight"),
                                       module.tensor("weight.quant_map"), std::move(scale));
}

}  // namespace

std::vector<Decoder> bitsandbytes_decoders() {
  std::vector<Decoder> found;
  for (const std::string_view id : {kPlain, kNested}) {
    found.push_back(
        {.id = std::string(id),
         .quant_method = "bitsandbytes",
         .scheme_in = scheme_in,
         .tensors = tensors,
         .size = [](const Scheme&, const ShapeOf&) { return std::optional<MatrixSize>(); },
         .alignment = [](const Scheme& scheme) { return whole_groups(scheme); },
         .decode = decode,
         .stored_size = stored_size,
         .stored_group_size = stored_group_size});
  }
  return found;
}

}  // namespace qc
