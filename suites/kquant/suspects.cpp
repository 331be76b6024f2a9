#include "suites/kquant/suspects.hpp"

#include <fmt/core.h>

#include "suites/harness/diagnosis/inquiry.hpp"

namespace qc {
namespace {

/// The commonest false alarm is a wrong declaration, so each other format is a suspect.
void suspect_other_formats(Inquiry& inquiry, const KquantSupport& support, DType dtype,
                           const std::function<Estimates(const KquantReference&)>& outcome) {
  using enum BlockActivations;
  for (const BlockActivations format : {kFloat, kQ80, kQ8K, kQ81}) {
    const KquantReference reference(dtype, support.numerics,
                                    [=](const BlockType&) { return std::vector{format}; });
    inquiry.suspect({MistakeKind::kDispatch,
                     fmt::format("the activations are {}, which is not declared for this type",
                                 kBlockActivationNames(format))},
                    [&] { return outcome(reference); });
  }
}

}  // namespace

Suspects matmul_suspects(const KquantSupport& support, DType dtype, const Estimates& x,
                         const BlockMatrix& weights) {
  return [&, dtype](Inquiry& inquiry) {
    suspect_other_formats(inquiry, support, dtype, [&](const KquantReference& reference) {
      return reference.matmul(x, weights);
    });
  };
}

Suspects matmul_id_suspects(const KquantSupport& support, DType dtype, const Estimates& x,
                            const BlockStack& weights, const Grid<Index>& expert_ids) {
  return [&, dtype](Inquiry& inquiry) {
    suspect_other_formats(inquiry, support, dtype, [&](const KquantReference& reference) {
      return reference.matmul_id(x, weights, expert_ids);
    });
  };
}

}  // namespace qc
