// What is wrong with one module's values, by rules that safetensors and GGUF share.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "suites/tools/audit/findings.hpp"
#include "suites/tools/audit/values/tally.hpp"

namespace qc::audit {

struct Fault {
  /// One of the ids in docs/audit-values.md.
  std::string_view check;
  /// Faults that have the same check, severity and cause may become one finding.
  std::string cause;
  std::string message;
  Severity severity = Severity::kError;
  std::string module;
  /// For a projection of zeros that writes the hidden state: its layer.
  std::optional<Index> silences_layer;
};

/// The faults of one module.
class Faults {
 public:
  explicit Faults(std::string module = "") : module_(std::move(module)) {}

  void add(std::optional<Fault> fault);
  const std::vector<Fault>& all() const { return all_; }

 private:
  std::string module_;
  std::vector<Fault> all_;
};

/// Adds a finding for each fault, or one for all the faults of a cause that has many.
void report(const std::vector<Faults>& modules, Findings& findings);

enum class Infinities { kNone, kNegative, kBoth };

std::optional<Fault> non_finite_in(const TalliedTensor& tensor,
                                   Infinities allowed = Infinities::kNone);
/// A value that is too large for a matrix of weights, or for scales that multiply.
std::optional<Fault> huge_value_in(const TalliedTensor& tensor);
/// A value that is unusable as a scale that kernels divide by, or that serves a whole matrix.
std::optional<Fault> unusable_scale_in(const TalliedTensor& tensor);
/// A long stretch of zeros among the other weights or codes of a projection.
std::optional<Fault> hole_in(const TalliedTensor& tensor);
/// `where` is from TalliedTensor::in_experts().
Fault zero_weights(const std::string& where, Severity severity,
                   std::optional<Index> silences_layer);

}  // namespace qc::audit
