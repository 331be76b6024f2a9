// Correct W4A16 kernels, in the forms that real ones take. None may ever fail.
// `--set variant=NAME` picks one, and `--set variant=list` names them all.
//
// What is rounded between steps keeps float32's range, so that float16 overflows only in an output.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>
#include <string>
#include <vector>

#include "variant_gemm.hpp"

namespace {

using namespace w4a16;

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
