// From what the user gave as --impl to the command that starts its worker.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "suites/harness/worker/implementation.hpp"

namespace qc {

/// An implementation that comes with quantcheck.
struct NamedImplementation {
  std::string_view id;
  std::string_view summary;
  std::vector<std::string> (*command)(const ImplementationSpec& spec);
};

std::span<const NamedImplementation> named_implementations();
/// Whether the name is just one of those, with no path to code in it.
bool is_bundled(const std::string& name);

/// Whether it is the built-in for a back end other than `rocm`, which has no AMD machine code.
bool is_builtin_for_other_backend(const std::string& name);

/// Splits what --impl takes at each @, unless all of it names a file.
std::vector<std::string> parts_of_name(const std::string& name);

/// Throws InputError if the name is neither known nor a file.
std::vector<std::string> worker_command(const ImplementationSpec& spec);

/// Has a worker's command be the last arguments of `wrapper`, which a shell reads.
void put_under(const std::string& wrapper, std::vector<std::string>& command);

/// Has a worker run under the GPU vendor's checker of memory accesses. Throws Unavailable if none
/// is installed.
void put_under_sanitizer(std::vector<std::string>& command, Settings& environment);

}  // namespace qc
