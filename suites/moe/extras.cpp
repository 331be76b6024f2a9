// The whole path, with what only some models and engines have.

#include "suites/common/layer_under_test.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

void matches_reference(const Params& params, Trial& trial) {
  const MoeCase moe_case = MoeCase::from(params);
  require_extra(moe_support(trial.declaration()), moe_case.extra);
  const LayerSource source = write_layer(trial, moe_case, make_experts(moe_case));
  const LayerUnderTest layer(trial, source, moe_case.parallelism);
  const auto [sent, meant] = make_batch(moe_case);
  // It has no output to judge, but the next batch has.
  if (moe_case.extra == MoeExtra::kEmptyBatch) layer.forward(emptied(sent));
  layer.check(meant, sent);
}

std::unique_ptr<CaseSpace> cases(const Scope& scope) {
  require_whole_path(scope.declaration);
  if (extra_edges(moe_support(scope.declaration)).empty())
    throw Skip("no feature is declared that it checks");
  return declared_moe_cases(scope,
                            {.data = {MoeData::kDense}, .more_edges = extra_edges, .extras = true});
}

}  // namespace

Property moe_extras_property() {
  return {"moe.extras",
          "other activations, batches and checkpoints give the reference's output",
          0,
          cases,
          matches_reference,
          describe_moe_case};
}

}  // namespace qc
