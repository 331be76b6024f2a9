// What an implementation carries from one call to the next, and how a call is launched. Dense and
// MoE layers are checked alike.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "suites/harness/check/property.hpp"

namespace qc {

/// One call of a sequence. There are two layers of one shape, and two large batches.
struct StateStep {
  Index layer;
  Index batch;
  /// The one token of that batch to send, or -1 for all.
  Index token;
};

/// The case of the second layer: the same, with another seed.
Params second_layer(Params params);

/// Has `check` run each step: small, large and small again, on the two layers in turn, with the
/// same shapes and the same tokens coming back. Outputs are watched for late writes.
void check_in_turns(Trial& trial, const Params& params,
                    const std::function<void(const StateStep&)>& check);

/// Adds the parameter `launch`, with a class for each that the family declares.
std::unique_ptr<CaseSpace> with_launches(std::unique_ptr<CaseSpace> layers,
                                         const Declaration& declaration, const std::string& family);

}  // namespace qc
