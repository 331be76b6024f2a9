// The variants of correct_variants.cpp: where each rounds, and in which order it adds.

#pragma once

#include <string_view>

#include "w4a16.hpp"

namespace w4a16 {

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

inline constexpr Variant variants[] = {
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

// The one that `--set variant` has picked.
inline const Variant* variant = variants;

inline float stored(float value) {
  return narrow(value, variant->rounding);
}

inline float staged(float value) {
  return variant->rounded_stages ? stored(value) : value;
}

}  // namespace w4a16
