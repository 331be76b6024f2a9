#include "suites/tools/audit/values/faults.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "suites/harness/contract/strided_tensor.hpp"

namespace qc::audit {
namespace {

/// Up to this many modules with one cause each have a finding, which says where the fault lies.
constexpr std::size_t kMostApart = 4;

/// A model must run in float16, which ends at 65,504, or nearly so. Memory that was never written,
/// read as floats, is mostly far above this or far below 1.
constexpr double kHuge = 0x1p24;
/// Longer than the padding and the dead rows of a matrix usually are.
constexpr Index kLeastHoleBytes = Index{1} << 20;

/// A model is deepened with layers that add nothing: both of their closing projections are zero.
void excuse_silent_layers(std::vector<Fault>& faults) {
  std::map<Index, Index> silenced;
  for (const Fault& fault : faults) {
    if (fault.silences_layer) ++silenced[*fault.silences_layer];
  }
  for (Fault& fault : faults) {
    if (!fault.silences_layer || silenced[*fault.silences_layer] < 2) continue;
    fault.severity = Severity::kWarning;
    fault.cause = "silent layer";
    fault.message =
        "Its weights are all zero, and so are those of the layer's other output projection, so the "
        "layer adds nothing. Merged and deepened models have such layers on purpose.";
  }
}

}  // namespace

void Faults::add(std::optional<Fault> fault) {
  if (!fault) return;
  fault->module = module_;
  all_.push_back(*std::move(fault));
}

void report(const std::vector<Faults>& modules, Findings& findings) {
  std::vector<Fault> faults;
  for (const Faults& module : modules) std::ranges::copy(module.all(), std::back_inserter(faults));
  excuse_silent_layers(faults);

  using Cause = std::tuple<std::string_view, std::string_view, Severity>;
  std::map<Cause, std::vector<const Fault*>> groups;
  for (const Fault& fault : faults)
    groups[{fault.check, fault.cause, fault.severity}].push_back(&fault);
  for (const auto& [cause, group] : groups) {
    for (const Fault* fault : group) {
      findings.add({.severity = fault->severity,
                    .check = fault->check,
                    .module = fault->module,
                    .message = fault->message,
                    .cause = group.size() > kMostApart ? fault->cause : ""});
    }
  }
}

std::optional<Fault> non_finite_in(const TalliedTensor& tensor, Infinities allowed) {
  const auto infinities_in = [&](const Tally& tally) {
    return std::array{allowed == Infinities::kBoth ? Occurrences() : tally.infinities,
                      allowed == Infinities::kNone ? tally.minus_infinities : Occurrences()};
  };
  const auto is_faulty = [&](const Tally& tally) {
    const auto [above, below] = infinities_in(tally);
    return tally.nans.count + above.count + below.count > 0;
  };
  if (!tensor.any(is_faulty)) return std::nullopt;

  Index nans = 0;
  Index infinities = 0;
  Index total = 0;
  Index first = std::numeric_limits<Index>::max();
  for (const Tally& tally : tensor.tallies) {
    const auto [above, below] = infinities_in(tally);
    for (const Occurrences& found : {tally.nans, above, below}) {
      if (found.count > 0) first = std::min(first, total + found.first);
    }
    nans += tally.nans.count;
    infinities += above.count + below.count;
    total += tally.count;
  }
  const std::string_view kind = infinities == 0 ? "NaN"
                                : nans == 0     ? "infinite"
                                                : "NaN or infinite";
  const std::string where = tensor.in_experts(is_faulty);
  if (total == 1)
    return Fault{"non-finite", tensor.name,
                 fmt::format("Its {} is {}{}.", tensor.name, kind, where)};
  return Fault{"non-finite", tensor.name,
               fmt::format("Its {} is {}{} at {} of {} values, first at {}.", tensor.name, kind,
                           where, nans + infinities, total,
                           coordinates_of(first / tensor.values_per_position, tensor.shape))};
}

std::optional<Fault> huge_value_in(const TalliedTensor& tensor) {
  const auto is_huge = [](const Tally& tally) { return tally.greatest > kHuge; };
  if (!tensor.any(is_huge)) return std::nullopt;
  return Fault{
      "huge-value", tensor.name,
      fmt::format("Its {} reaches {:.3g}{}, far past anything in a trained model. It may be memory "
                  "that was never written.",
                  tensor.name, tensor.greatest(), tensor.in_experts(is_huge))};
}

std::optional<Fault> unusable_scale_in(const TalliedTensor& tensor) {
  struct Flaw {
    std::string_view word;
    bool (*test)(const Tally&);
  };
  constexpr auto kFlaws = std::to_array<Flaw>({
      {"zero", [](const Tally& tally) { return tally.least == 0; }},
      {"negative", [](const Tally& tally) { return tally.has_negatives; }},
      // Processors flush it to zero, or its reciprocal overflows.
      {"subnormal",
       [](const Tally& tally) { return tally.least < std::numeric_limits<float>::min(); }},
  });
  for (const auto& [word, test] : kFlaws) {
    if (!tensor.any(test)) continue;
    return Fault{"scale", fmt::format("{} {}", word, tensor.name),
                 fmt::format("Its {} is {}{}, and must be a normal, positive number. Calibration "
                             "may never have reached it.",
                             tensor.name, word, tensor.in_experts(test))};
  }
  return std::nullopt;
}

std::optional<Fault> hole_in(const TalliedTensor& tensor) {
  if (tensor.zero_run.longest < kLeastHoleBytes) return std::nullopt;
  return Fault{"zero-weights", "hole",
               fmt::format("At least {} MiB of it in a row are zero. Unless that is padding, a "
                           "download or a copy has left a hole.",
                           tensor.zero_run.longest >> 20),
               Severity::kWarning};
}

Fault zero_weights(const std::string& where, Severity severity,
                   std::optional<Index> silences_layer) {
  return {.check = "zero-weights",
          .cause = "all zero",
          .message = fmt::format("Its weights are all zero{}. They may never have been loaded "
                                 "before saving, or a download may not have finished.",
                                 where),
          .severity = severity,
          .silences_layer = silences_layer};
}

}  // namespace qc::audit
