// What the spaces of the generated properties share.
#pragma once

#include <memory>

#include "generators/cases/linear/space.hpp"
#include "suites/harness/check/property.hpp"

namespace qc {

/// The sizes of a case that is about something else.
inline const std::vector<WantedSize> kSmallSizes{{32}, {64}};

/// Declared cases on one rank, unless `choices` say otherwise. Throws Skip if there are none.
std::unique_ptr<LinearSpace> linear_cases(
    const Scope& scope, LinearChoices choices = {},
    LinearSpace::Filter wanted = [](const LinearCase&) { return true; });

void add_dtype_edges(LinearSpace& space, LinearChoices besides = {}, const std::string& label = "");

// For LinearSpace::add_scheme_edges().
Words layout_of(const Scheme& scheme);
Words activations_of(const Scheme& scheme);
/// An engine has a kernel for each layout with each format of activations.
Words kernel_of(const Scheme& scheme);

}  // namespace qc
