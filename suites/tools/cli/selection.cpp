#include "suites/tools/cli/selection.hpp"

#include <algorithm>
#include <iterator>
#include <random>
#include <string_view>

#include <fmt/core.h>

#include "generators/space/case_space.hpp"
#include "references/base/lookup.hpp"
#include "references/formats/gguf.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/case_file.hpp"

namespace qc {
namespace {

/// A real layer takes far longer to load and to emulate than a generated one.
constexpr double kRealSizeTimeoutSeconds = 900;
/// It has no case below this tier, so there it runs, and is skipped, only if it is named.
constexpr std::string_view kUpperTierSuite = "large";
constexpr Tier kUpperTier = Tier::kComprehensive;

const char* complaint_about(Input given, Input needed) {
  if (given == Input::kModelConfig) return "takes no sizes from --shapes-from";
  if (given != Input::kGenerated) return "reads no checkpoint of that format";
  return needed == Input::kModelConfig ? "needs --shapes-from" : "needs --checkpoint";
}

}  // namespace

std::vector<Option> Selection::options() {
  return {
      {"--suite NAME", &names_, "A suite, or one property such as moe.probes. Default: all"},
      {"--tier TIER", &tier_, "quick (the default), standard, comprehensive or full"},
      {"--seed N", &seed_, "Default: a fresh one, which is printed"},
      {"--cases N", &cases_, "Cases for each property, in place of the tier's number"},
      {"--checkpoint PATH", &checkpoint_, "Check this checkpoint's layers, not generated ones"},
      {"--shapes-from CONFIG", &shapes_from_, "Generate layers of the sizes in this config.json"},
      {"--expect FILE", &expected_files_, "A list of expected failures"},
      {"--save DIR", &save_directory_, "Where failing cases go. Default: quantcheck-failures"},
  };
}

std::vector<const Property*> Selection::properties() const {
  for (const std::string& name : names_) require_suite_or_property(name);
  const Input given = input();
  std::vector<const Property*> selected;
  for (const Suite& suite : all_suites()) {
    if (names_.empty() && suite.id == kUpperTierSuite && parsed_tier() < kUpperTier) continue;
    for (const Property& property : suite.properties) {
      if (includes(property.id) && property.input == given) selected.push_back(&property);
    }
  }
  for (const std::string& name : names_) {
    const auto is_named = [&](const Property* property) { return selects(name, property->id); };
    if (std::ranges::any_of(selected, is_named)) continue;
    const Input needed = name == suite_of(name).id ? given : property_named(name).input;
    throw InputError(fmt::format("{} {}", name, complaint_about(given, needed)));
  }
  return selected;
}

bool Selection::draws_cases() const {
  return parsed_tier() != Tier::kQuick || cases_ || input() != Input::kGenerated ||
         !expected_files_.empty();
}

bool Selection::includes(const std::string& property) const {
  return names_.empty() || std::ranges::any_of(names_, [&](const std::string& name) {
           return selects(name, property);
         });
}

Tier Selection::parsed_tier() const {
  std::vector<std::string> names;
  for (const Tier tier : {Tier::kQuick, Tier::kStandard, Tier::kComprehensive, Tier::kFull})
    names.push_back(kTierNames(tier));
  require_name(tier_, names, "tier");
  return kTierNames.parse(tier_);
}

Input Selection::input() const {
  if (!checkpoint_.empty() && !shapes_from_.empty())
    throw InputError("a checkpoint has its own sizes: give --checkpoint or --shapes-from");
  if (!shapes_from_.empty()) return Input::kModelConfig;
  if (checkpoint_.empty()) return Input::kGenerated;
  return gguf_file_at(checkpoint_) ? Input::kGguf : Input::kSafetensors;
}

RunOptions Selection::run_options() const {
  RunOptions options{parsed_tier(), seed_.value_or(std::random_device()()),
                     checked_count(cases_, "--cases"), checkpoint_, shapes_from_};
  options.named = names_;
  for (const std::string& file : expected_files_) {
    std::ranges::copy(load_expected_failures(file), std::back_inserter(options.expected));
  }
  return options;
}

ImplementationSpec Selection::defaults() const {
  ImplementationSpec spec;
  if (input() != Input::kGenerated) spec.timeout_seconds = kRealSizeTimeoutSeconds;
  return spec;
}

void Selection::save(Finding& finding, const ImplementationSpec& spec) const {
  try {
    finding.file = save_case(save_directory_, finding, spec);
    finding.replay = replay_command(finding.file, spec);
  } catch (const std::exception& error) {
    fmt::print(stderr, "quantcheck: the case was not saved: {}\n", error.what());
  }
}

}  // namespace qc
