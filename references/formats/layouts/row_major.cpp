// The layouts that keep a row's codes side by side, and a table of scales beside them. They differ
// in the names of their tensors, so each is a row of kLayouts.

#include "references/formats/layouts/parts.hpp"

namespace qc {
namespace {

/// The scales that serve a whole matrix, or all of its inputs.
struct GlobalScales {
  /// Read only where the other scales are E4M3.
  std::string_view weights = "weight_scale_2";
  std::string_view inputs = "input_scale";
  bool divide = false;
};

constexpr GlobalScales kDividing{"weight_global_scale", "input_global_scale", true};

/// The usual shape of the scales, where it is not [blocks of rows, groups].
enum class ScaleShape { kTable, kVectorByChannel, kFourDimensions };

struct Layout {
  std::string_view id;
  std::string_view quant_method;
  decltype(Decoder::scheme_in) scheme_in;
  std::string_view codes = "weight";
  std::string_view scales = "weight_scale";
  ScaleShape shape = ScaleShape::kTable;
  GlobalScales global;
  /// Its tool stores and reads the zero points of symmetric integers too.
  bool keeps_zero_points = false;
};

constexpr Layout compressed_tensors(std::string_view id, std::string_view codes,
                                    GlobalScales global = {}) {
  return {id, "compressed-tensors", compressed_tensors_scheme, codes, "weight_scale", {}, global};
}

constexpr Layout auto_round(std::string_view id, std::string_view codes, GlobalScales global = {}) {
  return {id, "auto-round", auto_round_scheme, codes, "weight_scale", {}, global};
}

constexpr Layout modelopt(std::string_view id, ScaleShape shape = ScaleShape::kVectorByChannel) {
  return {.id = id, .quant_method = "modelopt", .scheme_in = modelopt_scheme, .shape = shape};
}

constexpr Layout quark(std::string_view id, GlobalScales global = {}) {
  return {.id = id,
          .quant_method = "quark",
          .scheme_in = quark_scheme,
          .shape = ScaleShape::kVectorByChannel,
          .global = global,
          .keeps_zero_points = true};
}

std::optional<Scheme> mxfp8_scheme(const JsonView& config, const JsonView& /*entry*/) {
  const JsonView block = config["weight_block_size"];
  if (block.present() && block.integers() != std::vector<Index>{1, kMxFp8.group_size})
    return std::nullopt;
  return Scheme{"mxfp8", kMxFp8, false, usual_activations(kMxFp8)};
}

constexpr auto kLayouts = std::to_array<Layout>({
    compressed_tensors("compressed-tensors-nvfp4", "weight_packed", kDividing),
    compressed_tensors("compressed-tensors-mxfp4", "weight_packed"),
    compressed_tensors("compressed-tensors-mxfp6", "weight_packed"),
    compressed_tensors("compressed-tensors-mxfp8", "weight"),
    compressed_tensors("compressed-tensors-int4-bytes", "weight"),
    compressed_tensors("compressed-tensors-w8a8-groups", "weight"),
    modelopt("modelopt-nvfp4"),
    modelopt("modelopt-fp8"),
    modelopt("modelopt-fp8-channel"),
    modelopt("modelopt-fp8-block", ScaleShape::kFourDimensions),
    modelopt("modelopt-mxfp8"),
    modelopt("modelopt-mxfp4"),
    modelopt("modelopt-int8"),
    quark("quark-mxfp4"),
    quark("quark-mxfp6-e2m3"),
    quark("quark-mxfp6-e3m2"),
    quark("quark-mxfp8"),
    quark("quark-nvfp4", {.inputs = "input_scale_2"}),
    quark("quark-fp8-block"),
    quark("quark-int8"),
    auto_round("auto-round-nvfp4", "weight_packed", kDividing),
    auto_round("auto-round-mxfp4", "weight_packed"),
    auto_round("auto-round-mxfp8", "weight"),
    {"mxfp8", "mxfp8", mxfp8_scheme, "weight", "weight_scale_inv"},
});

const Layout& layout_of(const Scheme& scheme) {
  return find_by_id(kLayouts, scheme.layout, "layout");
}

/// An integer has a signed byte to itself, however narrow it is.
Index stored_bits(const Quantization& weights) {
  return weights.element == Element::kInteger ? 8 : weights.bits;
}

bool reads_zero_points(const Scheme& scheme) {
  return scheme.weights.element == Element::kInteger &&
         (!scheme.weights.symmetric || layout_of(scheme).keeps_zero_points);
}

TensorSpec codes_spec(const Scheme& scheme, MatrixSize size) {
  const Element element = scheme.weights.element;
  return {std::string(layout_of(scheme).codes),
          {element == Element::kInteger ? DType::kI8
           : element == Element::kE4m3  ? DType::kF8E4M3
                                        : DType::kU8},
          {{size.rows, ceil_div(size.cols * stored_bits(scheme.weights), 8)}}};
}

TensorSpec scales_spec(const Scheme& scheme, MatrixSize size) {
  const Layout& layout = layout_of(scheme);
  const Quantization& weights = scheme.weights;
  TensorSpec spec = scalar_spec(std::string(layout.scales));
  if (weights.by_tensor()) return spec;

  const Index blocks = weights.blocks_in(size.rows);
  const Index groups = weights.groups_in(size.cols);
  spec.shapes = {{blocks, groups}};
  if (layout.shape == ScaleShape::kFourDimensions)
    spec.shapes.insert(spec.shapes.begin(), {blocks, 1, groups, 1});
  if (layout.shape == ScaleShape::kVectorByChannel && weights.group_size == 0)
    spec.shapes.insert(spec.shapes.begin(), {blocks});
  if (weights.scale == ScaleType::kE8m0) spec.dtypes = {DType::kU8, DType::kF8E8M0};
  if (weights.scale == ScaleType::kE4m3) spec.dtypes = {DType::kF8E4M3};
  if (weights.block_rows > 1) spec.dtypes.push_back(DType::kF8E8M0);
  return spec;
}

std::vector<TensorSpec> tensors(const Scheme& scheme, MatrixSize size) {
  const GlobalScales& global = layout_of(scheme).global;
  const TensorSpec scales = scales_spec(scheme, size);
  const bool is_static = scheme.has_static_activations();
  std::vector<TensorSpec> specs{codes_spec(scheme, size), scales};
  if (reads_zero_points(scheme)) {
    specs.push_back(
        {"weight_zero_point", {DType::kI8, DType::kI32}, scales.shapes, !scheme.weights.symmetric});
  }
  if (scheme.weights.scale == ScaleType::kE4m3)
    specs.push_back(scalar_spec(std::string(global.weights)));
  // A weight-only export may keep the scale that calibration found.
  specs.push_back(scalar_spec(std::string(global.inputs), is_static));
  if (is_static && !scheme.activations->symmetric)
    specs.push_back({"input_zero_point", {DType::kI8, DType::kI32}, {Shape{}, Shape{1}}});
  return specs;
}

std::optional<MatrixSize> size_in_headers(const Scheme& scheme, const ShapeOf& shape_of) {
  std::optional<MatrixSize> size = size_by_rows(shape_of(layout_of(scheme).codes), 8);
  if (size) size->cols /= stored_bits(scheme.weights);
  return size;
}

/// A signed byte, moved up so that the lowest code of this width is 0.
template <Index kBits>
double unsigned_level(std::uint32_t byte) {
  return byte - (byte < 128 ? 0.0 : 256.0) + (1U << (kBits - 1));
}

const CodeLevels& levels_of(const Quantization& weights) {
  static const CodeLevels int4(8, unsigned_level<4>);
  static const CodeLevels int8(8, unsigned_level<8>);
  static const CodeLevels e4m3(8, [](std::uint32_t code) { return kE4m3fn.decode(code); });
  static const CodeLevels e3m2(8, [](std::uint32_t code) { return kE3m2fn.decode(code & 63U); });
  static const CodeLevels e2m3(8, [](std::uint32_t code) { return kE2m3fn.decode(code & 63U); });
  static const CodeLevels e2m1(4, [](std::uint32_t code) { return kE2m1fn.decode(code); });
  switch (weights.element) {
    case Element::kE4m3: return e4m3;
    case Element::kE3m2: return e3m2;
    case Element::kE2m3: return e2m3;
    case Element::kE2m1: return e2m1;
    default: return weights.bits == 4 ? int4 : int8;
  }
}

/// Four codes fill three bytes, the first in the lowest bits. Each is given a byte.
CodeRows six_bit_codes(const Tensor& packed, Index cols, const CodeLevels& levels) {
  const auto read = [packed, cols](Index row, std::vector<std::byte>& scratch) {
    const std::byte* bytes = packed.data() + row * packed.shape()[1];
    scratch.resize(cols);
    for (Index bit = 0; std::byte& code : scratch) {
      code = bytes[bit / 8] >> bit % 8;
      if (bit % 8 > 2) code |= bytes[bit / 8 + 1] << (8 - bit % 8);
      bit += 6;
    }
    return scratch.data();
  };
  return {read, &levels};
}

GroupTable scales_of(const StoredModule& module, const Scheme& scheme, Index groups) {
  const Layout& layout = layout_of(scheme);
  const Tensor scales = module.tensor(layout.scales);
  if (scheme.weights.scale == ScaleType::kFloat) return {scales, groups};
  if (scheme.weights.scale == ScaleType::kE8m0) return exponent_table(scales, groups);
  const double global = layout.global.divide ? positive_scalar(module, layout.global.weights)
                                             : module.tensor(layout.global.weights).at(0);
  return [global, divide = layout.global.divide, of_group = GroupTable(scales, groups)](
             Index row, Index group) {
    return divide ? of_group.at(row, group) / global : of_group.at(row, group) * global;
  };
}

SharedWeights decode(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  const Quantization& weights = scheme.weights;
  const Index groups = weights.groups_in(size.cols);
  const Tensor codes = module.tensor(layout_of(scheme).codes);
  WeightParts parts{weights.bits == 6 ? six_bit_codes(codes, size.cols, levels_of(weights))
                                      : codes_in_rows(codes, levels_of(weights)),
                    scales_of(module, scheme, groups)};
  const double middle = 1U << (weights.bits - 1);
  if (reads_zero_points(scheme) && module.has("weight_zero_point")) {
    parts.zero = [middle, stored = GroupTable(module.tensor("weight_zero_point"), groups)](
                     Index block, Index group) { return middle + stored.at(block, group); };
  } else if (weights.element == Element::kInteger) {
    parts.zero = GroupTable(middle);
  }
  return weights_from(scheme, size, std::move(parts));
}

double input_scale(const StoredModule& module, const Scheme& scheme) {
  const GlobalScales& global = layout_of(scheme).global;
  const double stored = positive_scalar(module, global.inputs);
  return global.divide ? 1 / stored : stored;
}

}  // namespace

std::vector<Decoder> row_major_decoders() {
  std::vector<Decoder> found;
  found.reserve(kLayouts.size());
  for (const Layout& layout : kLayouts) {
    found.push_back({.id = std::string(layout.id),
                     .quant_method = std::string(layout.quant_method),
                     .scheme_in = layout.scheme_in,
                     .tensors = tensors,
                     .size = size_in_headers,
                     .alignment = [](const Scheme& scheme) { return whole_groups(scheme); },
                     .decode = decode,
                     .input_scale = input_scale});
  }
  return found;
}

}  // namespace qc
