#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "builtin/linear/dense_gemm.hpp"

namespace builtin::linear {

enum class Kernel { kDecode, kTiled, kInteger };

struct KernelName {
  std::string_view name;
  Kernel kernel;
};

inline constexpr auto kKernels = std::to_array<KernelName>(
    {{"decode", Kernel::kDecode}, {"tiled", Kernel::kTiled}, {"integer", Kernel::kInteger}});

/// How a batch was run.
struct Outcome {
  std::string_view kernel;
  /// The format that the input was quantized to, or `float`.
  std::string activations;
};

/// One rank's share of a linear layer. It picks a kernel for each batch.
class Layer {
 public:
  /// `weights` are one stacked expert, and `bias` is [N] or empty. `activations` names the format
  /// that is asked for, if any.
  Layer(LoadedWeights weights, HostTensor bias, const std::string& activations);

  void process();
  /// Refuses if the `pinned` kernel cannot take the layer.
  Outcome forward(const DeviceTensor& input, const DeviceTensor& output,
                  std::optional<Kernel> pinned = {}) const;

 private:
  bool quantizes(std::int64_t tokens) const;

  std::optional<InputQuantizer> quantizer_;
  std::optional<Scheme> scheme_;
  LoadedWeights loaded_;
  HostTensor loaded_bias_;

  KernelWeights weights_;
  DeviceTensor bias_;
  DeviceTensor workspace_;
  /// Nothing unless the integer kernel takes the layer.
  std::optional<IntegerPlan> integer_plan_;
};

}  // namespace builtin::linear
