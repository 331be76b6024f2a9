// How many jobs a command has, and how many threads their workers.
#pragma once

#include <filesystem>
#include <optional>

#include "suites/harness/run/case_plan.hpp"

namespace qc {

/// Whether the machine shows this process a GPU or another accelerator.
bool has_gpu(const std::filesystem::path& root = "/");

/// Whether an implementation declares an architecture that is not the CPU's, nor emulated on it.
bool claims_gpu(const Declaration& declaration);

/// Gives every later worker a small, fixed number of OpenMP threads, unless the user has chosen
/// one. Jobs then do not crowd the cores, and a sum's order does not depend on how many there are.
void limit_worker_threads();

/// The number that was given, or else one for each core where that is safe.
///
/// Code may turn to a GPU at any call, whatever it declares, and many workers would exhaust its
/// memory. So beside a GPU, only the built-in for the CPU and emulated code get several. A real
/// model's layer gets one job, whose reference has all the cores.
class JobCount {
 public:
  /// Make it before the first worker starts, so that it can see what memory that takes.
  JobCount(std::optional<Index> given, const ImplementationSpec& spec, const RunOptions& options,
           bool beside_gpu = has_gpu());

  /// As far as is known before a worker has started.
  Index most() const { return most_; }
  /// While the first worker is running.
  Index settled(bool worker_claims_gpu) const;

 private:
  bool given_;
  Index most_;
  Index free_before_;
};

/// How many jobs fit, given the free bytes before and after the first one's worker started.
Index jobs_in_memory(Index free_before, Index free_after);

}  // namespace qc
