// What planted_faults.cpp and correct_variants.cpp share: the 16-bit types, and the arguments and
// declarations of the manual's two W4A16 examples.

#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <quantcheck/plugin.h>

namespace w4a16 {

using Index = std::int64_t;

constexpr Index ceil_div(Index count, Index step) {
  return (count + step - 1) / step;
}

constexpr Index round_up(Index count, Index step) {
  return ceil_div(count, step) * step;
}

// The type of activations, scales and outputs, from `--set dtype`.
inline qc_dtype dtype = QC_BFLOAT16;

enum class Rounding { ties_to_even, ties_away, toward_zero };

// Rounds to the precision of `type`, subnormals included. Only `encode` overflows float16.
inline float narrow(float value, Rounding rounding = Rounding::ties_to_even,
                    qc_dtype type = dtype) {
  if (std::isnan(value)) return value;
  if (type == QC_FLOAT16 && std::abs(value) < 0x1p-14F) {
    const float steps = value * 0x1p24F;
    if (rounding == Rounding::ties_to_even) return std::nearbyint(steps) * 0x1p-24F;
    return (rounding == Rounding::ties_away ? std::round(steps) : std::trunc(steps)) * 0x1p-24F;
  }
  const std::uint32_t unit = type == QC_FLOAT16 ? 1U << 13 : 1U << 16;
  auto bits = std::bit_cast<std::uint32_t>(value);
  if (rounding == Rounding::ties_to_even) bits += unit / 2 - ((bits & unit) == 0 ? 1 : 0);
  if (rounding == Rounding::ties_away) bits += unit / 2;
  return std::bit_cast<float>(bits & ~(unit - 1));
}

inline std::uint16_t encode(float value, Rounding rounding = Rounding::ties_to_even) {
  if (std::isnan(value)) return 0x7FFF;
  const float rounded = narrow(value, rounding);
  if (dtype == QC_BFLOAT16) return std::bit_cast<std::uint32_t>(rounded) >> 16;
  const std::uint32_t sign = std::signbit(rounded) ? 0x8000 : 0;
  const float size = std::abs(rounded);
  if (size > 65504) return sign | 0x7C00;
  if (size < 0x1p-14F) return sign | static_cast<std::uint32_t>(size * 0x1p24F);
  return sign | ((std::bit_cast<std::uint32_t>(size) >> 13) - (112 << 10));
}

inline float decode(std::uint32_t half) {
  if (dtype == QC_BFLOAT16) return std::bit_cast<float>(half << 16);
  const std::uint32_t bits = half & 0x7FFF;
  const std::uint32_t rebias = bits >= 0x7C00 ? 224 << 10 : 112 << 10;
  const float size = bits < 0x400 ? bits * 0x1p-24F : std::bit_cast<float>((bits + rebias) << 13);
  return half == bits ? size : -size;
}

inline std::vector<float> decode(const std::uint16_t* halves, Index count) {
  std::vector<float> values(count);
  for (Index i = 0; i < count; ++i) values[i] = decode(halves[i]);
  return values;
}

// A dot product in eight float32 lanes, which the compiler turns into vector instructions.
inline float dot_in_lanes(const float* x, const float* w, Index count) {
  std::array<float, 8> lanes{};
  Index i = 0;
  for (; i + 8 <= count; i += 8) {
#pragma GCC unroll 8
    for (Index lane = 0; lane < 8; ++lane) lanes[lane] += x[i + lane] * w[i + lane];
  }
  float sum = 0;
  for (; i < count; ++i) sum += x[i] * w[i];
  for (const float lane : lanes) sum += lane;
  return sum;
}

// Int4 weights [N, K], or a stack of them. With zero points there is one code to a byte. Without,
// there are two, and the zero point is 8.
struct Matrix {
  const std::uint8_t* codes;
  const std::uint16_t* scales;
  const std::uint8_t* zero_points;
  Index n, k, group_size, groups, row_bytes;

  Matrix expert(Index id) const {
    Matrix one = *this;
    one.codes += id * n * row_bytes;
    one.scales += id * n * groups;
    return one;
  }

  int zero_point(Index row, Index group) const {
    return zero_points != nullptr ? zero_points[row * groups + group] : 8;
  }

  // A row's codes, one to a byte. They last until the next call.
  const std::uint8_t* unpack(Index row) const {
    const std::uint8_t* bytes = codes + row * row_bytes;
    if (zero_points != nullptr) return bytes;
    static std::vector<std::uint8_t> buffer;
    const Index count = row_bytes;
    buffer.resize(2 * count);
    std::uint8_t* unpacked = buffer.data();
    for (Index i = 0; i < count; ++i) {
      unpacked[2 * i] = bytes[i] & 15;
      unpacked[2 * i + 1] = bytes[i] >> 4;
    }
    return unpacked;
  }
};

// One token's input to a matrix, and where its outputs go.
struct Row {
  const float* input;
  float* output;
};

struct Linear {
  Index m;
  Matrix weights;
  const std::uint16_t* input;
  const std::uint16_t* bias;  // Or null.
  std::uint16_t* output;
};

struct Moe {
  Index m, top_k, experts, hidden, intermediate;
  Matrix gate, up, down;
  const std::uint16_t* input;
  const std::int32_t* ids;
  const float* weights;
  std::uint16_t* output;
};

template <typename T>
T* data(qc_call* call, const std::string& name) {
  const qc_tensor* tensor = call->tensor(call, name.c_str());
  return tensor != nullptr ? static_cast<T*>(tensor->data) : nullptr;
}

inline bool supported(qc_call* call, const qc_tensor* input, const char* layout) {
  return std::string_view(call->text(call, "layout", layout)) == layout && input->dtype == dtype &&
         call->integer(call, "bits", 4) == 4 && call->integer(call, "act_order", 0) == 0 &&
         call->integer(call, "block_rows", 1) == 1;
}

template <void (*Kernel)(const Linear&)>
qc_status linear_apply(qc_call* call) {
  const qc_tensor* input = call->tensor(call, "input");
  if (!supported(call, input, "unpacked")) return call->refuse(call, "only int4, in one type");
  const Index k = input->shape[1];
  const Index group_size = call->integer(call, "group_size", 0);
  Kernel({.m = input->shape[0],
          .weights = {.codes = data<std::uint8_t>(call, "codes"),
                      .scales = data<std::uint16_t>(call, "scales"),
                      .zero_points = data<std::uint8_t>(call, "zero_points"),
                      .n = call->tensor(call, "output")->shape[1],
                      .k = k,
                      .group_size = group_size == 0 ? k : group_size,
                      .groups = call->tensor(call, "scales")->shape[1],
                      .row_bytes = k},
          .input = data<std::uint16_t>(call, "input"),
          .bias = data<std::uint16_t>(call, "bias"),
          .output = data<std::uint16_t>(call, "output")});
  return QC_OK;
}

inline Matrix projection(qc_call* call, const std::string& name, Index k) {
  const qc_tensor* codes = call->tensor(call, (name + ".weight_packed").c_str());
  const qc_tensor* scales = call->tensor(call, (name + ".weight_scale").c_str());
  return {.codes = static_cast<const std::uint8_t*>(codes->data),
          .scales = static_cast<const std::uint16_t*>(scales->data),
          .zero_points = nullptr,
          .n = codes->shape[1],
          .k = k,
          .group_size = call->integer(call, "group_size", 0),
          .groups = scales->shape[2],
          .row_bytes = 4 * codes->shape[2]};
}

template <void (*Kernel)(const Moe&)>
qc_status moe_experts(qc_call* call) {
  const qc_tensor* input = call->tensor(call, "hidden_states");
  if (!supported(call, input, "compressed-tensors-int4") ||
      call->integer(call, "symmetric", 0) == 0 || call->integer(call, "group_size", 0) == 0) {
    return call->refuse(call, "only symmetric int4 in groups, in one type");
  }
  const Index hidden = input->shape[1];
  const Index intermediate = call->integer(call, "intermediate", 0);
  Kernel({.m = input->shape[0],
          .top_k = call->tensor(call, "topk_ids")->shape[1],
          .experts = call->tensor(call, "down_proj.weight_packed")->shape[0],
          .hidden = hidden,
          .intermediate = intermediate,
          .gate = projection(call, "gate_proj", hidden),
          .up = projection(call, "up_proj", hidden),
          .down = projection(call, "down_proj", intermediate),
          .input = data<std::uint16_t>(call, "hidden_states"),
          .ids = data<std::int32_t>(call, "topk_ids"),
          .weights = data<float>(call, "topk_weights"),
          .output = data<std::uint16_t>(call, "output")});
  return QC_OK;
}

// Reads `--set dtype`, and offers the two kernels.
template <void (*LinearKernel)(const Linear&), void (*MoeKernel)(const Moe&)>
qc_status offer(qc_registry* registry) {
  const std::string name = registry->option(registry, "dtype", "bfloat16");
  if (name != "bfloat16" && name != "float16") {
    return registry->fail(registry, "dtype must be bfloat16 or float16");
  }
  dtype = name == "float16" ? QC_FLOAT16 : QC_BFLOAT16;
  registry->offer(registry, "linear.apply", linear_apply<LinearKernel>);
  registry->offer(registry, "moe.experts", moe_experts<MoeKernel>);
  registry->declare(registry, "dtypes", name.c_str());
  registry->declare(registry, "linear.features", "asymmetric bias");
  registry->declare(registry, "moe.layouts", "compressed-tensors-int4");
  return QC_OK;
}

}  // namespace w4a16
