#pragma once

#include <utility>

#include "suites/harness/check/failure.hpp"
#include "suites/harness/contract/call.hpp"

namespace qc {

/// The failure of a call that the worker lived to answer, with the facts that it had stated. They
/// say how the call would have been judged, which a test for the fixed code needs to know.
class FailedCall : public Failure {
 public:
  FailedCall(Failure failure, Settings stated)
      : Failure(std::move(failure)), facts(std::move(stated)) {}

  Settings facts;
};

}  // namespace qc
