#include <algorithm>
#include <iterator>

#include "suites/catalogue.hpp"
#include "suites/kquant/properties.hpp"

namespace qc {
namespace {

Suite kquant_suite() {
  std::vector<Property> properties = kquant_output_properties();
  std::ranges::move(kquant_dispatch_properties(), std::back_inserter(properties));
  properties.push_back(kquant_completion_property());
  std::ranges::move(kquant_checkpoint_properties(), std::back_inserter(properties));
  add_kquant_real_size_properties(properties);
  return {"kquant", "products with GGUF's block-quantized weights, and the dispatch of WMMA",
          properties};
}

const RegisteredSuite kRegistered(kquant_suite);

}  // namespace
}  // namespace qc
