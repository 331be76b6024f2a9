#include "suites/harness/diagnosis/inquiry.hpp"

#include <algorithm>

namespace qc {

void Inquiry::suspect(const Cause& cause, const std::function<Estimates()>& outcome) {
  if (cause_) return;
  const Estimates mistaken = outcome();
  if (Comparison(actual_, mistaken).passed()) cause_ = cause;
}

Diagnosis diagnose(const Grid<double>& actual, const Estimates& /*expected*/,
                   const Labels& /*labels*/, const Suspects& suspects) {
  if (std::ranges::all_of(actual.cells(), [](double value) { return value == 0; })) {
    return {.cause = Cause{MistakeKind::kDispatch, "nothing was computed; every element is zero"},
            .searched = true};
  }
  Inquiry inquiry(actual);
  if (suspects) suspects(inquiry);
  return {.cause = inquiry.cause(), .searched = true};
}

}  // namespace qc
