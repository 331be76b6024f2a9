// An input is an AMD code object, or an offload bundle, which may be compressed.

#include <algorithm>
#include <cstdlib>

#include "interpreter/object/bundle.hpp"
#include "interpreter/object/bytes.hpp"
#include "interpreter/object/code_object.hpp"
#include "suites/selftest/fuzz/support.hpp"

namespace qc::fuzz {
namespace {

using namespace interpreter;

void load_for(const Architecture& architecture, std::string_view input) {
  const CodeObject object(code_object_in(input, architecture));
  // Copies, so that the sanitizer sees every byte that the interpreter may read.
  std::string copies;
  for (const Extent& section : object.code_sections()) copies = object.code_at(section.offset);
  for (const Kernel& kernel : object.kernels()) {
    copies = object.code_at(kernel.entry);
    if (copies.empty()) std::abort();
  }
  if (const Extent* variable = object.symbol("table"))
    std::fill_n(object.image() + variable->offset, variable->size, 0);
}

}  // namespace

void try_input(std::string_view input, const std::filesystem::path& /*folder*/) {
  largest_code_object = 1 << 20;
  for (const Architecture& architecture : kArchitectures) {
    try {
      load_for(architecture, input);
    } catch (const NoCodeForArchitecture&) {
      continue;
    } catch (const BadCodeObject&) {
      continue;
    } catch (const Stop&) {
      continue;
    }
  }
}

}  // namespace qc::fuzz
