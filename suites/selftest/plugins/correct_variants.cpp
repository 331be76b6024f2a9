// Correct W4A16 kernels, in the forms that real ones take. None may ever fail.
// `--set variant=NAME` picks one, and `--set variant=list` names them all.
//
// What is rounded between steps keeps float32's range, so that float16 overflows only in an output.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "w4a16.hpp"

namespace {

using namespace w4a16;

enum class Order { lanes, forward, reverse, tree, wave, fused, float64, truncating };

// How codes become weights. The last three multiply by the scale once for each group.
enum class Weights {
  exact,
  rounded,
  float_zero,    // code * scale - round(zero point * scale)
  float_middle,  // round((code - 8) * scale + round((8 - zero point) * scale))
  scale_after,
  zero_point_after,
  offset
};

// How a dot product is cut along K. Stream-K cuts each output in other places.
enum class Split { none, even, stream };

enum class Silu { quotient, sigmoid, exp2, tanh, coarse_exp };

// Where an expert's output is rounded on its way into the top-k sum.
enum class Combine { float32, weight_then_store, store_then_weight, eager };

// The order in which slots are computed.
enum class Schedule { by_expert, padded_blocks, by_slot };

struct Gemm {
  Order order = Order::lanes;
  Weights weights = Weights::exact;
  Split split = Split::none;
  Index k_slice = 256;
  bool atomics = false;  // Slices are rounded, and added in the 16-bit type.
};

struct Variant {
  std::string_view name;
  const char* numerics;
  Gemm gemm = {};
  Index decode_tokens = 0;  // Batches up to this size use `decode`.
  Gemm decode = {};
  bool rounded_stages = false;  // Gate, up and their product, and a linear layer before its bias.
  Silu silu = Silu::quotient;
  Combine combine = Combine::float32;
  Schedule schedule = Schedule::by_expert;
  bool keeps_workspace = false;
  Rounding rounding = Rounding::ties_to_even;
};

constexpr Variant variants[] = {
    {"lanes", "float32"},
    {.name = "forward",
     .numerics = "float32",
     .gemm = {.order = Order::forward},
     .schedule = Schedule::by_slot},
    {.name = "reverse", .numerics = "float32", .gemm = {.order = Order::reverse}},
    {.name = "tree", .numerics = "float32", .gemm = {.order = Order::tree}},
    {.name = "wave", .numerics = "float32", .gemm = {.order = Order::wave}},
    {.name = "float64", .numerics = "float32", .gemm = {.order = Order::float64}},
    {.name = "fused-multiply-add", .numerics = "float32", .gemm = {.order = Order::fused}},
    {.name = "scale-after-group", .numerics = "float32", .gemm = {.weights = Weights::scale_after}},
    {.name = "split-k-float32",
     .numerics = "float32",
     .gemm = {.split = Split::even, .k_slice = 128}},
    {.name = "stream-k-float32",
     .numerics = "float32",
     .gemm = {.split = Split::stream, .k_slice = 64}},
    {.name = "silu-sigmoid",
     .numerics = "float32",
     .gemm = {.order = Order::wave, .weights = Weights::scale_after},
     .silu = Silu::sigmoid},
    {.name = "silu-exp2",
     .numerics = "float32",
     .gemm = {.order = Order::fused, .weights = Weights::scale_after},
     .silu = Silu::exp2},
    {.name = "silu-tanh",
     .numerics = "float32",
     .gemm = {.order = Order::tree, .weights = Weights::scale_after},
     .silu = Silu::tanh},
    {.name = "padded-blocks", .numerics = "float32", .schedule = Schedule::padded_blocks},
    {.name = "growing-workspace", .numerics = "float32", .keeps_workspace = true},
    {.name = "ties-away", .numerics = "float32", .rounding = Rounding::ties_away},
    {.name = "rounded-stages", .numerics = "rounded-stages", .rounded_stages = true},
    {.name = "atomics-256", .numerics = "split-k", .gemm = {.split = Split::even, .atomics = true}},
    {.name = "atomics-32",
     .numerics = "split-k",
     .gemm = {.split = Split::even, .k_slice = 32, .atomics = true},
     .rounded_stages = true},
    {.name = "stream-k-atomics",
     .numerics = "split-k",
     .gemm = {.split = Split::stream, .k_slice = 128, .atomics = true}},
    {.name = "rounded-weights", .numerics = "default", .gemm = {.weights = Weights::rounded}},
    {.name = "weight-then-store",
     .numerics = "default",
     .rounded_stages = true,
     .combine = Combine::weight_then_store},
    {.name = "store-then-weight",
     .numerics = "default",
     .rounded_stages = true,
     .combine = Combine::store_then_weight},
    {.name = "eager",
     .numerics = "default",
     .gemm = {.weights = Weights::rounded},
     .rounded_stages = true,
     .combine = Combine::eager},
    {.name = "decode-and-prefill",
     .numerics = "default",
     .gemm = {.weights = Weights::rounded},
     .decode_tokens = 8,
     .decode = {.weights = Weights::scale_after, .split = Split::even, .atomics = true},
     .rounded_stages = true,
     .combine = Combine::weight_then_store,
     .schedule = Schedule::padded_blocks,
     .keeps_workspace = true},
    {.name = "float-zero-points",
     .numerics = "float32 float-zero-points",
     .gemm = {.weights = Weights::float_zero}},
    {.name = "float-middle",
     .numerics = "default float-zero-points",
     .gemm = {.weights = Weights::float_middle}},
    {.name = "zero-point-after-sum",
     .numerics = "offset-form",
     .gemm = {.weights = Weights::zero_point_after}},
    {.name = "offset-form",
     .numerics = "offset-form",
     .gemm = {.order = Order::forward, .weights = Weights::offset}},
    {.name = "coarse-exp",
     .numerics = "offset-form",
     .gemm = {.weights = Weights::offset},
     .silu = Silu::coarse_exp},
    {.name = "truncating-accumulator", .numerics = "gfx11", .gemm = {.order = Order::truncating}},
    {.name = "truncating-stores",
     .numerics = "truncating",
     .rounded_stages = true,
     .combine = Combine::weight_then_store,
     .rounding = Rounding::toward_zero},
};

const Variant* variant = variants;

float stored(float value) {
  return narrow(value, variant->rounding);
}

float staged(float value) {
  return variant->rounded_stages ? stored(value) : value;
}

float dot_as_tree(const float* x, const float* w, Index count) {
  if (count <= 4) return std::inner_product(x, x + count, w, 0.0F);
  const Index half = count >> 1;
  return dot_as_tree(x, w, half) + dot_as_tree(x + half, w + half, count - half);
}

// Each of 64 lanes takes every 64th product, and a butterfly adds the lanes.
float dot_as_wave(const float* x, const float* w, Index count) {
  std::array<float, 64> lanes{};
  for (Index i = 0; i < count; ++i) lanes[i & 63] += x[i] * w[i];
  for (Index width = 32; width > 0; width >>= 1) {
    for (Index lane = 0; lane < width; ++lane) lanes[lane] += lanes[lane + width];
  }
  return lanes[0];
}

// Drops the bits that float32 does not have.
double truncated(double value) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) >> 29 << 29);
}

float dot(Order order, const float* x, const float* w, Index count) {
  float sum = 0;
  double wide = 0;
  switch (order) {
    case Order::lanes: return dot_in_lanes(x, w, count);
    case Order::forward: return std::inner_product(x, x + count, w, 0.0F);
    case Order::tree: return dot_as_tree(x, w, count);
    case Order::wave: return dot_as_wave(x, w, count);
    case Order::reverse:
      for (Index i = count - 1; i >= 0; --i) sum += x[i] * w[i];
      return sum;
    case Order::fused:
      for (Index i = 0; i < count; ++i) sum = std::fma(x[i], w[i], sum);
      return sum;
    case Order::float64:
      for (Index i = 0; i < count; ++i) wide += double{x[i]} * w[i];
      break;
    case Order::truncating:
      for (Index i = 0; i < count; ++i) wide = truncated(wide + double{x[i]} * w[i]);
      break;
  }
  return static_cast<float>(wide);
}

// One output's weights, as the inner loop multiplies by them.
class WeightRow {
 public:
  WeightRow(const Gemm& gemm, const Matrix& matrix)
      : gemm_(gemm),
        matrix_(matrix),
        factors_(matrix.k),
        scales_(matrix.groups),
        zeros_(matrix.groups) {}

  void load(Index row) {
    const std::uint8_t* codes = matrix_.unpack(row);
    for (Index group = 0, i = 0; i < matrix_.k; ++group) {
      const int zero = matrix_.zero_point(row, group);
      scales_[group] = decode(matrix_.scales[row * matrix_.groups + group]);
      zeros_[group] = zero + offset();
      std::array<float, 16> levels{};
      for (int code = 0; code < 16; ++code) levels[code] = factor(code, zero, scales_[group]);
      const Index end = std::min(i + matrix_.group_size, matrix_.k);
      for (; i < end; ++i) factors_[i] = levels[codes[i]];
    }
  }

  // The dot product with x[begin, end).
  float slice(const float* x, Index begin, Index end) const {
    if (gemm_.weights < Weights::scale_after) {
      return dot(gemm_.order, x + begin, &factors_[begin], end - begin);
    }
    float sum = 0;
    for (Index group = begin / matrix_.group_size; begin < end; ++group) {
      const Index stop = std::min((group + 1) * matrix_.group_size, end);
      float part = dot(gemm_.order, x + begin, &factors_[begin], stop - begin);
      if (gemm_.weights != Weights::scale_after) {
        part -= zeros_[group] * std::accumulate(x + begin, x + stop, 0.0F);
      }
      sum += scales_[group] * part;
      begin = stop;
    }
    return sum;
  }

 private:
  float offset() const {
    if (gemm_.weights != Weights::offset) return 0;
    return dtype == QC_FLOAT16 ? 1024 : 128;
  }

  float factor(int code, int zero, float scale) const {
    switch (gemm_.weights) {
      case Weights::exact: return (code - zero) * scale;
      case Weights::rounded: return narrow((code - zero) * scale);
      case Weights::float_zero: return code * scale - narrow(zero * scale);
      case Weights::float_middle: return narrow((code - 8) * scale + narrow((8 - zero) * scale));
      case Weights::scale_after: return code - zero;
      default: return code + offset();
    }
  }

  Gemm gemm_;
  Matrix matrix_;
  std::vector<float> factors_, scales_, zeros_;
};

// Where the slices of an output begin, and then K.
void cut(const Gemm& gemm, Index k, Index output, std::vector<Index>& cuts) {
  // Under stream-K a worker takes three tiles, and goes on from one output into the next.
  const Index tiles = ceil_div(k, gemm.k_slice);
  const Index share = gemm.split == Split::stream ? 3 : 1;
  cuts.assign(1, 0);
  if (gemm.split != Split::none) {
    for (Index tile = share - output * tiles % share; tile < tiles; tile += share) {
      cuts.push_back(tile * gemm.k_slice);
    }
  }
  cuts.push_back(k);
}

// One output in float64, for inputs so large that a float32 step overflows.
float wide_output(const Matrix& matrix, Index output, const float* x, double sum) {
  const std::uint8_t* codes = matrix.unpack(output);
  for (Index group = 0, i = 0; i < matrix.k; ++group) {
    const double scale = decode(matrix.scales[output * matrix.groups + group]);
    const int zero = matrix.zero_point(output, group);
    const Index end = std::min(i + matrix.group_size, matrix.k);
    for (; i < end; ++i) sum += scale * (codes[i] - zero) * x[i];
  }
  return static_cast<float>(sum);
}

// Multiplies each row by the matrix, as a batch of `m` tokens does. The first slice adds the bias.
void multiply(const Matrix& matrix, std::span<const Row> rows, Index m,
              const std::uint16_t* bias = nullptr) {
  const Gemm& gemm = m <= variant->decode_tokens ? variant->decode : variant->gemm;
  WeightRow weights(gemm, matrix);
  std::vector<Index> cuts;
  for (Index output = 0; output < matrix.n; ++output) {
    weights.load(output);
    cut(gemm, matrix.k, output, cuts);
    const Index slices = std::ssize(cuts) - 1;
    const float addend = bias != nullptr ? decode(bias[output]) : 0;
    for (const Row& row : rows) {
      float sum = 0;
      for (Index step = 0; step < slices; ++step) {
        // The slices of odd outputs arrive last first.
        const Index i = (output & 1) == 0 ? step : slices - 1 - step;
        const float part = weights.slice(row.input, cuts[i], cuts[i + 1]) + (i == 0 ? addend : 0);
        sum = gemm.atomics ? stored(sum + stored(part)) : sum + part;
      }
      row.output[output] =
          std::isfinite(sum) ? sum : wide_output(matrix, output, row.input, addend);
    }
  }
}

// Scratch memory. A kept workspace only grows, and still holds what the last call left in it.
float* workspace(Index count) {
  static std::vector<float> memory;
  if (!variant->keeps_workspace) memory.clear();
  if (std::ssize(memory) < count) memory.resize(count);
  return memory.data();
}

void linear(const Linear& layer) {
  const Index n = layer.weights.n;
  const std::vector<float> x = decode(layer.input, layer.m * layer.weights.k);
  float* y = workspace(layer.m * n);
  std::vector<Row> rows;
  rows.reserve(layer.m);
  for (Index token = 0; token < layer.m; ++token) {
    rows.push_back({&x[token * layer.weights.k], y + token * n});
  }
  const bool bias_apart = layer.bias != nullptr && variant->rounded_stages;
  multiply(layer.weights, rows, layer.m, bias_apart ? nullptr : layer.bias);
  for (Index token = 0; token < layer.m; ++token) {
    for (Index i = 0; i < n; ++i) {
      float value = y[token * n + i];
      if (bias_apart) value = stored(value) + decode(layer.bias[i]);
      layer.output[token * n + i] = encode(value, variant->rounding);
    }
  }
}

float silu(float g) {
  const float half = 0.5F * g;
  switch (variant->silu) {
    case Silu::quotient: return g / (1 + std::exp(-g));
    case Silu::exp2: return g / (1 + std::exp2(-g * std::numbers::log2e_v<float>));
    case Silu::coarse_exp: {
      const std::uint32_t bits = std::bit_cast<std::uint32_t>(std::exp(-g)) >> 11 << 11;
      return g / (1 + std::bit_cast<float>(bits));
    }
    case Silu::tanh:
      // Further down, 1 + tanh cancels.
      if (g > -1) return half + half * std::tanh(half);
      break;
    case Silu::sigmoid: break;
  }
  const float small = std::exp(-std::abs(g));
  return g * ((g < 0 ? small : 1) / (1 + small));
}

// Runs one expert on some rows. `scratch` holds 2I values for each.
void run_expert(const Moe& layer, Index id, std::span<const Row> rows, float* scratch) {
  const Index units = layer.intermediate;
  std::vector<Row> gate, up, down;
  for (const Row& row : rows) {
    gate.push_back({row.input, scratch});
    up.push_back({row.input, scratch + units});
    down.push_back({scratch, row.output});
    scratch += 2 * units;
  }
  multiply(layer.gate.expert(id), gate, layer.m);
  multiply(layer.up.expert(id), up, layer.m);
  for (const Row& row : gate) {
    for (Index i = 0; i < units; ++i) {
      float activated = silu(staged(row.output[i]));
      if (variant->combine == Combine::eager) activated = stored(activated);
      row.output[i] = staged(activated * staged(row.output[units + i]));
    }
  }
  multiply(layer.down.expert(id), down, layer.m);
}

float combine(float sum, float weight, float value) {
  switch (variant->combine) {
    case Combine::weight_then_store: return sum + stored(weight * value);
    case Combine::store_then_weight: return sum + weight * stored(value);
    case Combine::eager: return stored(sum + stored(stored(weight) * stored(value)));
    default: return sum + weight * value;
  }
}

void moe(const Moe& layer) {
  constexpr Index block = 4;
  const Index hidden = layer.hidden;
  const Index slots = layer.m * layer.top_k;
  const std::vector<float> x = decode(layer.input, layer.m * hidden);
  // Padding reads the first token, and writes a spare row after the last slot's.
  float* y = workspace((slots + 1) * hidden + round_up(slots, block) * 2 * layer.intermediate);
  const Row padding = {x.data(), y + slots * hidden};
  float* scratch = padding.output + hidden;

  std::vector<std::vector<Row>> routed(layer.experts);
  for (Index slot = 0; slot < slots; ++slot) {
    routed[layer.ids[slot]].push_back({&x[slot / layer.top_k * hidden], y + slot * hidden});
  }
  for (Index id = 0; id < layer.experts; ++id) {
    std::vector<Row>& rows = routed[id];
    Index step = variant->schedule == Schedule::by_slot ? 1 : std::ssize(rows);
    if (variant->schedule == Schedule::padded_blocks) {
      step = block;
      rows.resize(round_up(std::ssize(rows), block), padding);
    }
    for (Index first = 0; first < std::ssize(rows); first += step) {
      run_expert(layer, id, std::span(rows).subspan(first, step), scratch);
    }
  }
  for (Index token = 0; token < layer.m; ++token) {
    for (Index i = 0; i < hidden; ++i) {
      float sum = 0;
      for (Index slot = token * layer.top_k; slot < (token + 1) * layer.top_k; ++slot) {
        sum = combine(sum, layer.weights[slot], y[slot * hidden + i]);
      }
      layer.output[token * hidden + i] = encode(sum, variant->rounding);
    }
  }
}

}  // namespace

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  const std::string name = registry->option(registry, "variant", "lanes");
  variant = std::ranges::find(variants, name, &Variant::name);
  if (variant == std::end(variants)) {
    std::string lines = name == "list" ? "" : "no such variant; they are:\n";
    for (const Variant& known : variants) lines.append(known.name).append("\n");
    return registry->fail(registry, lines.c_str());
  }
  registry->declare(registry, "numerics", variant->numerics);
  for (const Gemm& gemm : {variant->gemm, variant->decode}) {
    if (gemm.atomics) registry->declare(registry, "k_slice", std::to_string(gemm.k_slice).c_str());
  }
  return offer<linear, moe>(registry);
}
