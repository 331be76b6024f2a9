#pragma once

#include <cmath>
#include <string>

#include "builtin/support/tensor.hpp"

namespace builtin::moe {

/// What lies between an expert's two GEMMs.
struct Activation {
  enum class Kind { kSilu, kGelu, kGeluTanh, kRelu2, kGptOss };

  Kind kind = Kind::kSilu;
  /// The gate is at most this, and up is within it either way.
  float limit = INFINITY;

  /// Without a gate, the first GEMM gives only up.
  __host__ __device__ bool gated() const { return kind != Kind::kRelu2; }
};

/// By a config's `hidden_act` and `swiglu_limit`, of which 0 means none. Throws for another name.
Activation activation_named(const std::string& name, float limit);

/// [rows, 2I], or [rows, I] without a gate, to [rows, I].
void activate(const DeviceTensor& gate_up, Activation activation, const DeviceTensor& output);

inline void silu_and_multiply(const DeviceTensor& gate_up, const DeviceTensor& output) {
  activate(gate_up, {}, output);
}

}  // namespace builtin::moe
