#include <map>

#include <quantcheck/mutation.hpp>

#include "builtin/moe/kernels.hpp"

namespace builtin::moe {
namespace {

using Kind = Activation::Kind;

constexpr int kThreads = 64;
constexpr float kInverseSqrt2 = 0.70710678F;
constexpr float kSqrt2OverPi = 0.79788456F;

__device__ float activated(Kind kind, float gate, float up) {
  switch (kind) {
    case Kind::kGelu: return gate / 2 * (1 + erff(kInverseSqrt2 * gate)) * up;
    case Kind::kGeluTanh:
      return gate / 2 * (1 + tanhf(kSqrt2OverPi * gate * (1 + 0.044715F * gate * gate))) * up;
    case Kind::kRelu2: return up < 0 ? 0 : up * up;
    case Kind::kGptOss: return gate / (1 + expf(-1.702F * gate)) * (up + 1);
    default: return gate / (1 + expf(-gate)) * up;
  }
}

__global__ void activation_kernel(MatrixView gate_up, Activation activation, MatrixView output) {
  const float limit = activation.limit;
  const std::int64_t first_up = activation.gated() ? output.cols : 0;
  for (int unit = threadIdx.x; unit < output.cols; unit += kThreads) {
    const float gate = smaller(limit, gate_up.load(blockIdx.x, unit));
    const float up = -smaller(limit, -smaller(limit, gate_up.load(blockIdx.x, first_up + unit)));
    output.store(blockIdx.x, unit, activated(activation.kind, gate, up));
  }
}

}  // namespace

Activation activation_named(const std::string& name, float limit) {
  static const std::map<std::string, Kind> kinds{{"silu", Kind::kSilu},
                                                 {"gelu", Kind::kGelu},
                                                 {"gelu_pytorch_tanh", Kind::kGeluTanh},
                                                 {"relu2", Kind::kRelu2}};
  if (QC_MUTANT("unknown-activation-becomes-silu") && name != "silu" && name != "gelu") return {};
  return {kinds.at(name), limit == 0 ? INFINITY : limit};
}

void activate(const DeviceTensor& gate_up, Activation activation, const DeviceTensor& output) {
  runtime::launch(activation_kernel, output.size(0), kThreads, gate_up.matrix(), activation,
                  output.matrix());
}

}  // namespace builtin::moe
