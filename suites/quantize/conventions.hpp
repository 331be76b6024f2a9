// The keys by which an implementation says how it fills in what a format leaves open.
#pragma once

#include <vector>

#include "generators/cases/quantize/quantizer_case.hpp"
#include "references/quant/quantizer_reference.hpp"
#include "suites/harness/contract/declaration.hpp"

namespace qc {

std::vector<Key> convention_keys();

/// The value of each of those keys for an operation. A fact of the same name overrules one.
Settings conventions_of(const std::string& operation, const Declaration& declaration,
                        const Settings& facts);

QuantizerRules rules_for(const QuantizerCase& quantizer_case, Settings conventions);

}  // namespace qc
