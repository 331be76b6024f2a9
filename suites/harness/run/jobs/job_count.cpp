#include "suites/harness/run/jobs/job_count.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "references/base/parallel.hpp"
#include "suites/harness/worker/room.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

/// With fewer, a race among a kernel's own threads could not show.
constexpr Index kWorkerThreads = 2;
constexpr const char* kThreadsVariable = "OMP_NUM_THREADS";
/// For a generated case, its reference and the implementation's copies of it.
constexpr Index kBytesOfCase = Index{1} << 30;

/// Of ROCm; of CUDA, which may make its device files only on first use; of Jetson; of WSL; and of
/// Linux's other accelerators.
constexpr auto kGpuFiles = std::to_array<const char*>(
    {"dev/kfd", "dev/nvidiactl", "proc/driver/nvidia", "dev/nvmap", "dev/dxg", "dev/accel"});

/// One for each core, or fewer if the user has asked for workers with many threads.
Index jobs_on_cores() {
  const char* chosen = std::getenv(kThreadsVariable);
  const Index threads = chosen == nullptr ? 0 : std::strtol(chosen, nullptr, 10);
  return std::max<Index>(1, usable_cores() * kWorkerThreads / std::max(threads, kWorkerThreads));
}

bool takes_one_job(const ImplementationSpec& spec, const RunOptions& options, bool beside_gpu) {
  const bool cannot_use_gpu = spec.name == "builtin" || !spec.emulate.empty();
  const bool is_real_model = !options.checkpoint.empty() || !options.shapes_from.empty();
  // A profiler or a debugger expects one process.
  return (beside_gpu && !cannot_use_gpu) || is_real_model || !spec.wrap.empty() || spec.sanitize;
}

}  // namespace

bool has_gpu(const fs::path& root) {
  // Vulkan, OpenCL and Intel's GPUs compute through render nodes. A plain display has none.
  std::error_code ignored;
  const auto is_render_node = [](const fs::path& file) {
    return file.filename().string().starts_with("renderD");
  };
  return std::ranges::any_of(kGpuFiles, [&](const char* file) { return is_taken(root / file); }) ||
         std::ranges::any_of(fs::directory_iterator(root / "dev/dri", ignored), is_render_node);
}

bool claims_gpu(const Declaration& declaration) {
  return !declaration.text("architecture").empty() && !runs_on_cpu(declaration);
}

void limit_worker_threads() {
  ::setenv(kThreadsVariable, std::to_string(kWorkerThreads).c_str(), 0);
  // A thread that spins while it waits would take the core of another job.
  ::setenv("OMP_WAIT_POLICY", "passive", 0);
}

JobCount::JobCount(std::optional<Index> given, const ImplementationSpec& spec,
                   const RunOptions& options, bool beside_gpu)
    : given_(given.has_value()),
      most_(given.value_or(takes_one_job(spec, options, beside_gpu) ? 1 : jobs_on_cores())),
      free_before_(free_memory()) {}

Index JobCount::settled(bool worker_claims_gpu) const {
  if (given_) return most_;
  return worker_claims_gpu ? 1 : std::min(most_, jobs_in_memory(free_before_, free_memory()));
}

Index jobs_in_memory(Index free_before, Index free_after) {
  // What runs beside this one took meanwhile counts too, so together they leave each other room.
  const Index worker = std::max<Index>(free_before - free_after, 0);
  // A worker goes on to import, compile and cache.
  return std::max<Index>(1, free_before / (2 * worker + kBytesOfCase));
}

}  // namespace qc
