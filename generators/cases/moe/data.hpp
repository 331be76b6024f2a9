#pragma once

#include <memory>
#include <vector>

#include "generators/cases/moe/case.hpp"
#include "generators/weights/quantized_matrix.hpp"
#include "generators/space/random.hpp"

namespace qc {

struct ExpertFacts {
  std::shared_ptr<const QuantizedMatrix> gate;
  std::shared_ptr<const QuantizedMatrix> up;
  std::shared_ptr<const QuantizedMatrix> down;
  std::shared_ptr<const GptOssTerms> gpt_oss;
  Activation activation;
};

struct RoutedTokens {
  /// [tokens, hidden]
  Tensor hidden_states;
  Routing routing;
};

// Each is a function of the case alone. Saved cases depend on that: to make other data, add a
// parameter or a value of one, and leave what the existing ones give as it is.

std::vector<ExpertFacts> make_experts(const MoeCase& moe_case);
RoutedTokens make_tokens(const MoeCase& moe_case);

/// Distinct experts for each token, with float32 weights that differ and need not sum to 1.
Routing make_routing(RoutingKind kind, Index tokens, Index experts, Index top_k, Random random);

std::vector<Expert> as_experts(const std::vector<ExpertFacts>& facts);

}  // namespace qc
