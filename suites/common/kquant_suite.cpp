#include <algorithm>
#include <iterator>

#include "suites/harness/check/catalogue.hpp"
#include "suites/common/kquant_properties.hpp"

namespace qc {
namespace {

Suite kquant_suite() {
  std::vector<Property> properties = kquant_output_properties();
  std::ranges::move(kquant_dispatch_properties(), std::back_inserter(properties));
  properties.push_back(kquant_completion_property());
  std::ranges::move(kquant_checkpoint_properties(), std::back_inserter(properties));
  add_kquant_real_size_properties(properties);
  return {"kquant",
          "products with GGUF's block-quantized weights, and the dispatch of WMMA",
          properties,
          {"arch",   "checkpoint", "data",         "down_type", "dtype",   "experts",
           "hidden", "inputs",     "intermediate", "layer",     "outputs", "row_for_each_slot",
           "seed",   "stem",       "suffix",       "tensor",    "tokens",  "top_k",
           "type",   "weights"}};
}

const RegisteredSuite kRegistered(kquant_suite);

}  // namespace
}  // namespace qc
