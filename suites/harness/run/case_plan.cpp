#include "suites/harness/run/case_plan.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "generators/space/random.hpp"

namespace qc {
namespace {

constexpr auto kCasesPerQuickCase = std::to_array<Index>({1, 4, 16, 64});
constexpr std::chrono::seconds kShrinkBudget{20};

}  // namespace

CasePlan::CasePlan(const Property& property, const Declaration& declaration,
                   const RunOptions& options)
    : space_(property.space({declaration, options.tier, options.checkpoint, options.shapes_from})),
      size_(options.cases.value_or(std::max(property.cases, std::ssize(space_->edge_classes())) *
                                   kCasesPerQuickCase.at(static_cast<std::size_t>(options.tier)))),
      seed_(static_cast<Index>(Random(options.seed).fork(property.id).bits())),
      given_(options.given_case) {
  if (given_) size_ = 1;
}

Params CasePlan::shrink(const Params& failing, Failure& failure, const ImplementationSpec& spec,
                        const std::function<std::optional<Failure>(const Params&)>& rerun) const {
  // A case that was typed may lie outside the space.
  if (given_) return failing;
  // Each case that still hangs costs a whole time-out.
  const std::chrono::duration<double> step(failure.kind == FailureKind::kHang ? spec.timeout_seconds
                                                                              : 0);
  const auto deadline = std::chrono::steady_clock::now() + kShrinkBudget - step;
  return shrink_case(*space_, failing, [&](const Params& candidate) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    const std::optional<Failure> found = rerun(candidate);
    if (!found || found->kind != failure.kind) return false;
    failure = *found;
    return true;
  });
}

}  // namespace qc
