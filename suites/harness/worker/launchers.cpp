#include "suites/harness/worker/launchers.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include <fmt/core.h>

#include "references/base/lookup.hpp"
#include "references/base/text.hpp"
#include "suites/harness/worker/installation.hpp"
#include "suites/harness/worker/protocol.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> host_plugin(const fs::path& library) {
  return {library_directory() / "worker", fs::absolute(library)};
}

std::vector<std::string> library(const ImplementationSpec& spec) {
  return host_plugin(spec.name);
}

/// Those with hooks come as two libraries.
std::vector<std::string> bundled(const ImplementationSpec& spec) {
  const fs::path plain = library_directory() / (spec.name + ".so");
  const fs::path hooked = library_directory() / (spec.name + "-hooks.so");
  if (!fs::exists(plain)) {
    throw InputError(spec.name + " was not built; `quantcheck list impls` says how to build it");
  }
  if (!spec.mutants.empty() && spec.name.starts_with("builtin") && !fs::exists(hooked))
    throw InputError(spec.name + " was built without the known bugs; set QUANTCHECK_CARD_HOOKS");
  const bool needs_hooks =
      !spec.mutants.empty() || spec.environment.contains(protocol::kHooksReachedVariable);
  return host_plugin(needs_hooks && fs::exists(hooked) ? hooked : plain);
}

/// After an @ comes a virtual environment to run in, or a checkout to import from, or both.
std::vector<std::string> python(const ImplementationSpec& spec) {
  const char* chosen = std::getenv("QUANTCHECK_PYTHON");
  std::string interpreter = chosen == nullptr ? "python3" : chosen;
  if (interpreter.empty())
    throw InputError("QUANTCHECK_PYTHON is empty; name a Python, or unset it");
  std::string checkout;
  const std::vector<std::string> parts = parts_of_name(spec.name);
  for (const fs::path place : std::span(parts).subspan(1)) {
    if (!fs::is_directory(place)) throw InputError(place, "is not a folder");
    if (fs::exists(place / "bin" / "python")) {
      interpreter = fs::absolute(place / "bin" / "python");
    } else {
      checkout = fs::absolute(place);
    }
  }
  const std::string target = parts[0].ends_with(".py") ? fs::absolute(parts[0]).string() : parts[0];
  // Unbuffered, so that what it printed survives a crash; and no bytecode in others' checkouts.
  return {interpreter, "-uB", library_directory() / "python" / "quantcheck_worker.py", target,
          checkout};
}

constexpr auto kNamed = std::to_array<NamedImplementation>({
    {"builtin", "quantcheck's own loader and HIP kernels, emulated on the CPU", bundled},
    {"builtin-rocm",
     "the same, as AMD machine code: for --emulate (ci/verify builds it), or for a GPU (preset "
     "rocm), where it has never run",
     bundled},
    {"builtin-cuda", "the same, on an NVIDIA card (preset cuda)", bundled},
    {"ggml", "the installed ggml's mul_mat and mul_mat_id (ci/setup ggml, then build)", bundled},
    {"vllm", "vLLM's own loaders and layers; its ROCm paths have never run on an AMD card", python},
    {"sglang", "SGLang's own loaders and layers; its ROCm paths have never run on an AMD card",
     python},
    {"aiter", "AITER's FP8 ops, GEMMs and fused MoE; it has never run on an AMD card", python},
    {"torch-int4", "torch._weight_int4pack_mm, on a GPU or the CPU", python},
    {"torch-fp8", "torch._scaled_mm, with scales by tensor, by row and by block", python},
    {"torchao", "the linear layer of torchao's integer and FP8 tensors", python},
    {"gemlite", "GemLite's Triton kernels for integer and FP8 weights", python},
    {"bitsandbytes", "bitsandbytes' NF4 and int8 products", python},
});

}  // namespace

std::span<const NamedImplementation> named_implementations() {
  return kNamed;
}

bool is_bundled(const std::string& name) {
  return std::ranges::count(kNamed, name, &NamedImplementation::id) != 0;
}

bool is_builtin_for_other_backend(const std::string& name) {
  return name == "builtin" || name == "builtin-cuda";
}

std::vector<std::string> parts_of_name(const std::string& name) {
  if (fs::is_regular_file(name)) return {name};
  std::vector<std::string> parts;
  std::istringstream stream(name + "@");
  for (std::string part; std::getline(stream, part, '@');) parts.push_back(part);
  return parts;
}

std::vector<std::string> worker_command(const ImplementationSpec& spec) {
  const std::string name = parts_of_name(spec.name).front();
  const bool is_path = name.find_first_of("./") != std::string::npos;
  if (is_path && !fs::is_regular_file(name)) throw InputError(name, "is not a file");
  const auto launcher = !is_path                ? find_by_id(kNamed, name, "implementation").command
                        : name.ends_with(".py") ? python
                                                : library;
  if (launcher != python && name != spec.name)
    throw InputError("only a Python implementation takes @PATH");

  if (!spec.emulate.empty() && is_builtin_for_other_backend(name))
    throw Unavailable(name + " has no AMD machine code to emulate; use --impl builtin-rocm");

  std::vector<std::string> command = launcher(spec);
  for (const auto& [option, value] : spec.options)
    command.push_back(fmt::format("{}={}", option, value));
  return command;
}

void put_under(const std::string& wrapper, std::vector<std::string>& command) {
  command.insert(command.begin(), {"/bin/sh", "-c", fmt::format("exec {} \"$@\"", wrapper), "sh"});
}

void put_under_sanitizer(std::vector<std::string>& command, Settings& environment) {
  // PyTorch would carve tensors out of larger blocks, within which no access is out of bounds.
  environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1";
  const char* search_path = std::getenv("PATH");
  for (const std::string_view folder : split(search_path == nullptr ? "" : search_path, ':')) {
    const fs::path tool = fs::path(folder) / "compute-sanitizer";
    if (!fs::exists(tool)) continue;
    // It ends the context at a bad access, so the call fails, and the tool's report is shown.
    command.insert(command.begin(), {tool, "--tool", "memcheck", "--report-api-errors", "no",
                                     "--show-backtrace", "device", "--print-limit", "1"});
    return;
  }
  const char* rocm = std::getenv("ROCM_PATH");
  const fs::path agent =
      fs::path(rocm == nullptr ? "/opt/rocm" : rocm) / "lib" / "librocm-debug-agent.so.2";
  if (!fs::exists(agent))
    throw Unavailable("--sanitize needs compute-sanitizer on PATH, or ROCm's debug agent at " +
                      agent.string());
  environment["HSA_TOOLS_LIB"] = agent;
  environment["HSA_DISABLE_FRAGMENT_ALLOCATOR"] = "1";
}

}  // namespace qc
