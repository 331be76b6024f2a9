#include "suites/harness/launchers.hpp"

#include <array>
#include <filesystem>

#include <fmt/core.h>

#include "references/formats/lookup.hpp"
#include "suites/harness/installation.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> host_plugin(const fs::path& library) {
  return {library_directory() / "worker", fs::absolute(library)};
}

/// Those with hooks come as two libraries.
std::vector<std::string> bundled(const ImplementationSpec& spec) {
  const fs::path plain = library_directory() / (spec.name + ".so");
  const fs::path hooked = library_directory() / (spec.name + "-hooks.so");
  if (!fs::exists(plain)) {
    throw InputError(spec.name + " was not built; `quantcheck list impls` says how to build it");
  }
  return host_plugin(!spec.mutants.empty() && fs::exists(hooked) ? hooked : plain);
}

constexpr auto kNamed = std::to_array<NamedImplementation>({
    {"builtin", "quantcheck's own loader and HIP kernels, emulated on the CPU", bundled},
    {"builtin-rocm", "the same, on an AMD card (preset rocm); it has never run on one", bundled},
    {"builtin-cuda", "the same, on an NVIDIA card (preset cuda)", bundled},
    {"ggml", "the installed ggml's mul_mat and mul_mat_id (ci/setup ggml, then build)", bundled},
});

}  // namespace

std::span<const NamedImplementation> named_implementations() {
  return kNamed;
}

std::vector<std::string> worker_command(const ImplementationSpec& spec) {
  const bool is_path = spec.name.find_first_of("./") != std::string::npos;
  if (is_path && !fs::is_regular_file(spec.name)) throw InputError(spec.name, "is not a file");
  std::vector<std::string> command =
      is_path ? host_plugin(spec.name)
              : find_by_id(kNamed, spec.name, "implementation").command(spec);
  for (const auto& [name, value] : spec.options)
    command.push_back(fmt::format("{}={}", name, value));
  return command;
}

}  // namespace qc
