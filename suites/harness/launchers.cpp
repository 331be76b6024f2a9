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

std::vector<std::string> builtin(const ImplementationSpec& spec) {
  return host_plugin(library_directory() /
                     (spec.name + (spec.mutants.empty() ? ".so" : "-hooks.so")));
}

constexpr auto kNamed = std::to_array<NamedImplementation>({
    {"builtin", "quantcheck's own loader and HIP kernels, emulated on the CPU", builtin},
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
