// AWQ, version "gemm": 4-bit codes and zero points, both packed along the outputs. AutoRound
// writes the same tensors, and Quark has them under other names.

#include <atomic>
#include <cstring>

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

/// The columns of a matrix of words. To gather one misses the cache at every word, so each thread
/// gathers its neighbours too, and keeps them.
class WordColumns {
 public:
  explicit WordColumns(Tensor words) : words_(std::move(words)) {}

  /// Valid until the thread's next call.
  const std::uint32_t* column(Index index) const {
    constexpr Index kHeld = 8;
    thread_local struct {
      Index owner = -1;
      Range columns;
      std::vector<std::uint32_t> words;
    } held;
    const Index lines = words_.shape()[0];
    const Index width = words_.shape()[1];
    if (held.owner != id_ || !held.columns.contains(index)) {
      const Index first = index - index % kHeld;
      const Index count = std::min(kHeld, width - first);
      held.owner = id_;
      held.columns = {first, count};
      held.words.resize(count * lines);
      std::uint32_t* target = held.words.data();
      for (Index line = 0; line < lines; ++line) {
        const std::byte* source = words_.data() + (line * width + first) * sizeof *target;
        for (Index at = 0; at < count; ++at)
          std::memcpy(target + at * lines + line, source + at * sizeof *target, sizeof *target);
      }
    }
    return held.words.data() + (index - held.columns.first) * lines;
  }

 private:
  /// Not the address, which a later tensor may have too.
  static inline std::atomic<Index> next_id = 0;

  Tensor words_;
  Index id_ = next_id++;
};

SharedWeights decode(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  const Layout* layout = &layout_of(scheme);
  // Flipping the sign bit of two's complement adds 8, to codes and zero points alike.
  const std::uint32_t flip = is_signed(scheme) ? 8 : 0;
  const auto read = [=, words = WordColumns(module.tensor(layout->codes))](
                        Index row, std::vector<std::byte>& scratch) {
    const std::uint32_t* source = words.column(row / kPerWord);
    const auto shift = static_cast<std::uint32_t>(layout->slot_of(row) * kBits);
    const Index cols = size.cols;
    scratch.resize(cols);
    std::byte* codes = scratch.data();
#pragma omp simd
    for (Index col = 0; col < cols; ++col)
      codes[col] = static_cast<std::byte>((source[col] >> shift & 0xFU) ^ flip);
    return codes;
  };
  const auto scale = [size, scales = module.tensor(layout->scales)](Index row, Index group) {
    return scales.at(group * size.rows + row);
  };
  WeightParts parts{{read, &integer_levels(8)}, scale, GroupTable(flip)};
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
