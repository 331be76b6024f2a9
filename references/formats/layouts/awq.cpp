// AWQ, version "gemm": 4-bit codes and zero points, both packed along the outputs. AutoRound
// writes the same tensors, and Quark has them under other names.

#include "references/formats/layouts/parts.hpp"

namespace qc {
namespace {

constexpr Index kBits = 4;
constexpr Index kPerWord = kWordBits / kBits;

std::optional<Scheme> scheme_in(const JsonView& config, const JsonView& /*entry*/) {
  const std::string version = config["version"].text_or("gemm");
  if ((version != "gemm" && version != "GEMM") || !config["zero_point"].boolean_or(true) ||
      config.first_of({"bits", "w_bit"}).integer() != kBits) {
    return std::nullopt;
  }
  const Index group_size = group_size_in(config.first_of({"group_size", "q_group_size"}));
  return Scheme{"awq", integers(kBits, group_size, false)};
}

struct Layout {
  std::string_view id;
  std::string_view quant_method;
  decltype(Decoder::scheme_in) scheme_in;
  /// A word's low half holds its even outputs, and its high half the odd ones.
  bool interleaves = true;
  /// Symmetric codes are two's complement, and need no zero points.
  bool has_signs = false;
  std::string_view codes = "qweight";
  std::string_view scales = "scales";
  std::string_view zeros = "qzeros";

  Index slot_of(Index output) const {
    return interleaves ? output % kPerWord / 2 + output % 2 * (kPerWord / 2) : output % kPerWord;
  }
};

constexpr Layout quark(std::string_view id, bool interleaves) {
  return {id,   "quark",  quark_scheme,   interleaves,
          true, "weight", "weight_scale", "weight_zero_point"};
}

constexpr auto kLayouts = std::to_array<Layout>({
    {"awq", "awq", scheme_in},
    {"auto-round-awq", "auto-round", auto_round_scheme},
    quark("quark-int4", true),
    quark("quark-int4-ordered", false),
});

const Layout& layout_of(const Scheme& scheme) {
  return find_by_id(kLayouts, scheme.layout, "layout");
}

bool is_signed(const Scheme& scheme) {
  return layout_of(scheme).has_signs && scheme.weights.symmetric;
}

std::vector<TensorSpec> tensors(const Scheme& scheme, MatrixSize size) {
  const Layout& layout = layout_of(scheme);
  const Index groups = scheme.weights.groups_in(size.cols);
  const Index words = ceil_div(size.rows, kPerWord);
  std::vector<TensorSpec> specs{
      {std::string(layout.codes), {DType::kI32}, {{size.cols, words}}},
      {std::string(layout.scales), {DType::kF16, DType::kBF16, DType::kF32}, {{groups, size.rows}}},
      {std::string(layout.zeros), {DType::kI32}, {{groups, words}}, !is_signed(scheme)},
  };
  if (scheme.has_static_activations()) specs.push_back(scalar_spec("input_scale"));
  return specs;
}

std::optional<MatrixSize> size_in_headers(const Scheme& scheme, const ShapeOf& shape_of) {
  const std::optional<MatrixSize> transposed =
      size_by_rows(shape_of(layout_of(scheme).codes), kPerWord);
  if (!transposed) return std::nullopt;
  return MatrixSize{transposed->cols, transposed->rows};
}

MatrixSize alignment(const Scheme& scheme) {
  return whole_groups(scheme, {kPerWord, 1});
}

SharedWeights decode(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  const Layout* layout = &layout_of(scheme);
  // Flipping the sign bit of two's complement adds 8, to codes and zero points alike.
  const std::uint32_t flip = is_signed(scheme) ? 8 : 0;
  const auto read = [=, words = module.tensor(layout->codes)](Index row,
                                                              std::vector<std::byte>& scratch) {
    const Index line_bytes = words.shape()[1] * (kWordBits / 8);
    const Index slot = layout->slot_of(row);
    const std::byte* source = words.data() + (row - row % kPerWord + slot) / 2;
    const Index shift = slot % 2 * kBits;
    scratch.resize(size.cols);
    for (Index at = 0; std::byte& code : scratch)
      code = (source[at++ * line_bytes] >> shift & std::byte{0xF}) ^ static_cast<std::byte>(flip);
    return scratch.data();
  };
  const auto scale = [size, scales = module.tensor(layout->scales)](Index row, Index group) {
    return scales.at(group * size.rows + row);
  };
  WeightParts parts{{read, &integer_levels(8)}, scale, [flip](Index, Index) { return flip; }};
  if (module.has(layout->zeros)) {
    parts.zero = [=, zeros = module.tensor(layout->zeros)](Index row, Index group) {
      const Index word = group * zeros.shape()[1] + row / kPerWord;
      return packed_code(zeros, word, 1, layout->slot_of(row), kBits) ^ flip;
    };
  }
  return weights_from(scheme, size, std::move(parts));
}

}  // namespace

std::vector<Decoder> awq_decoders() {
  std::vector<Decoder> found;
  found.reserve(kLayouts.size());
  for (const Layout& layout : kLayouts) {
    found.push_back({std::string(layout.id), std::string(layout.quant_method), layout.scheme_in,
                     tensors, size_in_headers, alignment, decode});
  }
  return found;
}

}  // namespace qc
