// The operations that tell which kernel or type a device gets, and their properties.

#include "generators/layouts/ggml_blocks.hpp"
#include "suites/dispatch/properties.hpp"
#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

std::vector<Contract> contracts() {
  using enum Key::Form;
  return {{.id = "fp8",
           .operations = {{"fp8.native_type"}},
           .keys = {{"archs", kWords, "gfx942 gfx950 gfx1200 gfx1201"}}},
          {.id = "kquant",
           .operations = {{"kquant.admits"}, {"kquant.launches"}},
           .keys = {{"matmul_archs", kWords},
                    {"attention_archs", kWords},
                    {"arch"},
                    {"wmma_types", kWords, "", generated_block_types()},
                    {"scalar_switch"},
                    {"emulates", kWords}}}};
}

std::vector<Suite> suites() {
  return {{.id = "fp8",
           .position = 3,
           .properties = {fp8_native_type_property()},
           .parameters = {"arch", "suffix"}},
          {.id = "kquant",
           .position = 2,
           .properties = concatenated<Property>(
               {kquant_dispatch_properties(), {kquant_completion_property()}}),
           .parameters = {"arch", "stem", "suffix", "sweep"}}};
}

const RegisteredContract kContracts(contracts);
const RegisteredSuite kSuites(suites);

}  // namespace
}  // namespace qc
