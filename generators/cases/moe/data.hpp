#pragma once

#include <array>
#include <memory>
#include <vector>

#include "generators/cases/moe/case.hpp"
#include "generators/space/random.hpp"
#include "generators/weights/activations.hpp"
#include "generators/weights/quantized_matrix.hpp"

namespace qc {

struct QuantizedExpert {
  std::shared_ptr<const QuantizedMatrix> gate;
  std::shared_ptr<const QuantizedMatrix> up;
  std::shared_ptr<const QuantizedMatrix> down;
  Activation activation;
  /// Of gate, up and down. Empty where the architecture has none.
  std::array<std::vector<double>, 3> biases;
};

struct RoutedTokens {
  /// [tokens, hidden]
  Tensor hidden_states;
  Routing routing;
};

/// What a checkpoint stores for the input of the first GEMM, and of the second.
struct StaticScales {
  InputScale hidden_states;
  InputScale activated;
};

/// The size of every input of an exact case. One of them makes each gate this too, where SiLU is
/// the identity in float32.
inline constexpr double kExactToken = 32;

/// How many experts have matrices of their own. A real model's layer would not fit in memory, so
/// its other experts pair the gate and up of one of these with the down of another.
Index distinct_experts(const MoeCase& moe_case);

// Each is a function of the case alone. Saved cases depend on that: to make other data, add a
// parameter or a value of one, and leave what the existing ones give as it is.

std::vector<QuantizedExpert> make_experts(const MoeCase& moe_case);
RoutedTokens make_tokens(const MoeCase& moe_case);
StaticScales make_static_scales(const MoeCase& moe_case);

/// Distinct experts for each token, with float32 weights that differ and need not sum to 1.
Routing make_routing(RoutingKind kind, Index tokens, Index experts, Index top_k, Random random);

/// With float inputs.
std::vector<Expert> as_experts(const std::vector<QuantizedExpert>& logical);

}  // namespace qc
