#include "suites/tools/compare/summary.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "references/base/text.hpp"
#include "suites/tools/compare/keys.hpp"

namespace qc::compare {
namespace {

/// Counts the parameters that differ for no known cause, among some.
struct Tally {
  Index all = 0;
  Index different = 0;

  void count(bool differs) {
    ++all;
    different += differs ? 1 : 0;
  }
  /// Two may be damage.
  bool mostly() const { return different > 2 && 2 * different > all; }
};

struct Tallies {
  Tally matrices;
  Tally float_matrices;
  Tally vectors;
  bool embedding_differs = false;
};

Tallies tallies_of(const Pairing& pairing, const std::vector<Outcome>& outcomes) {
  Tallies tallies;
  const auto count = [&](const Parameter& stored, bool differs) {
    (stored.is_vector ? tallies.vectors : tallies.matrices).count(differs);
    if (!stored.is_vector && !stored.precision.quantized) tallies.float_matrices.count(differs);
    tallies.embedding_differs |= differs && stored.key == kEmbeddingKey;
  };
  for (Index place = 0; const Outcome& outcome : outcomes) {
    const Parameter& stored = pairing.pairs[place++].stored;
    // Smoothing moves a norm by far more.
    const bool tuned = stored.is_vector && outcome.error > 0 && outcome.error < 0.05;
    count(stored, tuned || (outcome.damage && outcome.damage->check == kDiffers));
  }
  for (const auto& [stored, sizes] : pairing.misshapen) count(stored, true);
  return tallies;
}

/// Why the float model is not the one that was quantized. Empty if it is.
std::string other_model(const Tallies& tallies) {
  const auto& [matrices, floats, vectors, embedding_differs] = tallies;
  if (!matrices.mostly()) {
    // The steps of a few bits hide most of what fine-tuning changes. What is kept finer shows it.
    constexpr Index kMoreThanDamage = 6;
    const bool many = vectors.mostly() || matrices.different > kMoreThanDamage;
    if (!embedding_differs || !many) return "";
    return "The embedding differs from the float model's, and so do many other modules. That seems "
           "to be another fine-tuning or revision than the one that was quantized.";
  }
  const bool same_floats = floats.all > 0 && floats.different == 0 && vectors.different == 0;
  return fmt::format(
      "{} of {} matrices differ from the float model's by more than quantization explains, or "
      "have another shape. {}",
      matrices.different, matrices.all,
      same_floats ? "Those left in float are the same. So the weights were changed before they "
                    "were quantized, by training, pruning or a rotation that the config does not "
                    "declare, or are stored in another way than the config says."
                  : "It is not the model that was quantized, or a rotation is not declared.");
}

/// The parts of a fused or stacked module make one finding.
void report_damage(const Pairing& pairing, const std::vector<Outcome>& outcomes,
                   audit::Findings& findings) {
  std::vector<std::pair<const Parameter*, Damage>> damaged;
  for (Index place = 0; const Outcome& outcome : outcomes) {
    const Parameter& stored = pairing.pairs[place++].stored;
    if (outcome.damage) damaged.emplace_back(&stored, *outcome.damage);
  }
  for (const auto& [stored, sizes] : pairing.misshapen)
    damaged.emplace_back(&stored, Damage{"wrong-shape", sizes});
  const auto part_of = [](const Parameter& stored) {
    if (!stored.key.ends_with(kBias)) return stored.part;
    return stored.part.empty() ? "bias" : stored.part + ", bias";
  };
  std::map<std::string_view, std::vector<std::string>> parts;
  for (const auto& [stored, damage] : damaged) parts[stored->module].push_back(part_of(*stored));
  for (const auto& [stored, damage] : damaged) {
    auto node = parts.extract(stored->module);
    if (!node) continue;
    const std::vector<std::string>& names = node.mapped();
    std::string message = names[0].empty() ? "" : fmt::format("In its part \"{}\": ", names[0]);
    message += damage.message;
    if (names.size() > 1)
      message += " Also damaged: " + audit::some_of({names.begin() + 1, names.end()}) + ".";
    findings.error(damage.check, stored->module, message);
  }
}

void report_doubts(const Pairing& pairing, const std::vector<Outcome>& outcomes,
                   audit::Findings& findings) {
  std::vector<std::string> doubted;
  std::set<std::string> roles;
  for (Index place = 0; const Outcome& outcome : outcomes) {
    const Parameter& stored = pairing.pairs[place++].stored;
    if (outcome.in_doubt && roles.insert(role_of(stored.module)).second)
      doubted.push_back(role_of(stored.module));
    if (!outcome.original_is_finite) {
      findings.warn("not-checked", stored.module,
                    "The original has NaNs or infinities, so some of it is not compared.");
    }
    if (outcome.dead_inputs != 0 && !outcome.damage) {
      findings.warn("dead-inputs", stored.module,
                    fmt::format("The weights of {} are all zero. GPTQ does that to inputs that "
                                "were zero throughout its calibration.",
                                counted(outcome.dead_inputs, "input")));
    }
  }
  if (doubted.empty()) return;
  if (!pairing.doubt.empty()) {
    findings.not_checked(fmt::format(
        "{}, so these differ from the original and are not judged{}: {}.", pairing.doubt,
        pairing.rotation_sizes ? " but for their size and lost values" : "",
        audit::some_of(doubted)));
  } else {
    findings.warn("tuned", "",
                  fmt::format("Most of {} differ slightly from the original, as when a quantizer "
                              "tunes norms and biases.",
                              audit::some_of(doubted)));
  }
}

}  // namespace

audit::Findings findings_of(const Pairing& pairing, const std::vector<Outcome>& outcomes) {
  audit::Findings findings;
  const Tallies tallies = tallies_of(pairing, outcomes);
  if (const std::string message = other_model(tallies); !message.empty()) {
    findings.error("other-model", "", message);
    return findings;
  }
  report_damage(pairing, outcomes, findings);
  report_doubts(pairing, outcomes, findings);
  for (const audit::Finding& finding : pairing.findings) findings.add(finding);
  if (tallies.matrices.all == 0) findings.not_checked("No matrix could be compared.");
  return findings;
}

}  // namespace qc::compare
