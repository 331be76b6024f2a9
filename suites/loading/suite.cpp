#include <algorithm>
#include <iterator>

#include "suites/harness/check/catalogue.hpp"
#include "suites/loading/properties.hpp"

namespace qc {
namespace {

Suite loading_suite() {
  std::vector<Property> properties = loading_exclusion_properties();
  std::ranges::move(loading_refusal_properties(), std::back_inserter(properties));
  std::ranges::move(loading_spelling_properties(), std::back_inserter(properties));
  std::ranges::move(loading_dispatch_properties(), std::back_inserter(properties));
  return {"loading",
          "whole models in every layout and exclude shape: what is loaded, and as what",
          properties,
          {"act_order",    "backend",    "bits",     "block_rows",   "dense_layers", "dtype",
           "ep",           "exclude",    "expected", "expert_width", "experts",      "family",
           "float_layers", "group_size", "hidden",   "layer",        "layers",       "layout",
           "method",       "missing",    "platform", "seed",         "spelling",     "symmetric",
           "top_k",        "tp",         "variant",  "vision_width", "width"}};
}

const RegisteredSuite kRegistered(loading_suite);

}  // namespace
}  // namespace qc
