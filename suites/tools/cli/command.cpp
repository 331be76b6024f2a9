#include "suites/tools/cli/command.hpp"

#include <algorithm>
#include <cstdio>
#include <iterator>
#include <random>
#include <string_view>

#include <fmt/format.h>

#include "references/base/lookup.hpp"
#include "references/formats/gguf.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/case_file.hpp"
#include "suites/harness/run/jobs/job_count.hpp"
#include "suites/harness/worker/emulation.hpp"
#include "suites/harness/worker/launchers.hpp"

namespace qc {
namespace {

constexpr Index kMostJobs = 512;
/// A real layer takes far longer to load and to emulate than a generated one.
constexpr double kRealSizeTimeoutSeconds = 900;
/// A slow interpreter must not look like a kernel that hangs. It finds an endless loop by itself.
constexpr double kEmulatedTimeoutFactor = 10;
/// As the value of --emulate, it has a case that was saved from the interpreter run on a GPU.
constexpr const char* kNoEmulation = "none";
/// It has no case below this tier, so there it runs, and is skipped, only if it is named.
constexpr std::string_view kUpperTierSuite = "large";
constexpr Tier kUpperTier = Tier::kComprehensive;

const char* complaint_about(Input given, Input needed) {
  if (given == Input::kModelConfig) return "takes no sizes from --shapes-from";
  if (given != Input::kGenerated) return "reads no checkpoint of that format";
  return needed == Input::kModelConfig ? "needs --shapes-from" : "needs --checkpoint";
}

}  // namespace

void remove_options(CLI::App& app, const Words& names) {
  for (const std::string& name : names) app.remove_option(app.get_option(name));
}

CLI::Validator count_up_to(Index most) {
  return CLI::Range(Index{1}, most).description("");
}

void add_jobs_option(CLI::App& app, std::optional<Index>& jobs, const std::string& what) {
  app.add_option("--jobs", jobs, what + " at a time. Default: one for each core, or 1 with a GPU")
      ->type_name("N")
      ->check(count_up_to(kMostJobs));
}

void Output::text(const std::string& lines) const {
  if (as_json_) return;
  std::fputs(lines.c_str(), stdout);
  std::fflush(stdout);
}

void Output::json(const Json& value) const {
  if (as_json_) std::fputs(pretty(value).c_str(), stdout);
}

void require_implementation(const std::string& name) {
  const Words parts = parts_of_name(name);
  if (std::ranges::count(parts, "") != 0)
    throw InputError(
        fmt::format("the implementation '{}' lacks a name or a path beside an @", name));
  const std::string& first = parts.front();
  if (first.find_first_of("./") == std::string::npos)
    require_name(first, ids_of(named_implementations()), "implementation");
}

Json marked_if_emulated(Json object, const ImplementationSpec& spec) {
  if (!spec.emulate.empty()) object["emulated"] = spec.emulate;
  return object;
}

void ImplementationOptions::add_to(CLI::App& app) {
  app.add_option("--impl", name_, "A name from `list impls`, a shared library or a Python file")
      ->type_name("IMPL");
  app.add_option("--mutant", mutants_, "Switch on a bug from `list bugs`")->type_name("BUG");
  app.add_option("--bugs", bugs_folder_,
                 "Records of the implementation's own bugs, in place of ours")
      ->type_name("DIR");
  app.add_option("--set", settings_, "An option of the implementation's own, such as arch=gfx942")
      ->type_name("NAME=VALUE");
  app.add_option("--numerics", numerics_,
                 "Judge by these words from `list numerics`, not the declared ones")
      ->type_name("PRESET");
  app.add_option("--timeout", timeout_,
                 "When a call counts as hung. Default: 30, or 900 for a real model; ten times that "
                 "if emulated")
      ->type_name("SECONDS");
  app.add_flag("--sanitize", sanitize_, "Run under the GPU vendor's checker of memory accesses");
  app.add_option("--emulate", emulate_,
                 fmt::format("Run AMD kernels on the CPU, as {}",
                             fmt::join(interpreter_architectures(), ", ")))
      ->type_name("ARCH");
  app.add_option("--wrap", wrap_, "Start each worker under this command, such as a profiler")
      ->type_name("COMMAND");
}

ImplementationSpec ImplementationOptions::applied_to(ImplementationSpec base) const {
  const Words given_before = base.mutants;
  if (has_name()) {
    require_implementation(name_);
    base = {.name = name_,
            .timeout_seconds = base.timeout_seconds,
            .emulate = is_builtin_for_other_backend(name_) ? "" : base.emulate};
  }
  apply_emulation(base);
  base.wrap = wrap_;
  if (!mutants_.empty()) base.mutants = mutants_;
  for (const std::string& mutant : base.mutants) {
    // A saved case may name a bug of the user's own, whose record only --bugs would give.
    if (is_bundled(base.name) || std::ranges::count(given_before, mutant) == 0)
      require_name(mutant, ids_of(bugs()), "bug");
  }
  for (const std::string& setting : settings_) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == setting.size())
      throw InputError("--set takes NAME=VALUE, not '" + setting + "'");
    base.options[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  if (!numerics_.empty()) {
    numerics_named(numerics_);
    base.numerics = numerics_;
  }
  base.sanitize |= sanitize_;
  if (base.sanitize && !base.emulate.empty())
    throw InputError("--sanitize is for a GPU; under --emulate every access is checked already");
  base.timeout_seconds = timeout_.value_or(base.timeout_seconds);
  if (!(base.timeout_seconds > 0)) throw InputError("--timeout must be above 0");
  return base;
}

void ImplementationOptions::apply_emulation(ImplementationSpec& spec) const {
  if (emulate_ == kNoEmulation) spec.emulate.clear();
  if (emulate_.empty() || emulate_ == kNoEmulation) return;
  require_name(emulate_, interpreter_architectures(), "architecture to emulate");
  if (spec.emulate.empty()) spec.timeout_seconds *= kEmulatedTimeoutFactor;
  spec.emulate = emulate_;
  if (!has_name() && is_builtin_for_other_backend(spec.name)) spec.name = "builtin-rocm";
}

const std::vector<BugRecord>& ImplementationOptions::bugs() const {
  if (!has_own_bugs()) return known_bugs();
  if (own_bugs_.empty()) own_bugs_ = load_bug_records(bugs_folder_);
  return own_bugs_;
}

void Selection::add_to(CLI::App& app) {
  app.add_option("--suite", names_, "A suite, or one property such as moe.probes. Default: all")
      ->type_name("NAME");
  app.add_option("--tier", tier_, "quick (the default), standard, comprehensive or full")
      ->type_name("TIER");
  app.add_option("--seed", seed_, "Default: a fresh one, which is printed")->type_name("N");
  app.add_option("--cases", cases_, "Cases for each property, in place of the tier's number")
      ->type_name("N")
      ->check(count_up_to());
  app.add_option("--checkpoint", checkpoint_, "Check this checkpoint's layers, not generated ones")
      ->type_name("PATH");
  app.add_option("--shapes-from", shapes_from_, "Generate layers of the sizes in this config.json")
      ->type_name("CONFIG");
  app.add_option("--expect", expected_files_, "A list of expected failures")->type_name("FILE");
  app.add_option("--save", save_directory_, "Where failing cases go. Default: quantcheck-failures")
      ->type_name("DIR");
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
  RunOptions options{parsed_tier(), seed_.value_or(std::random_device()()), cases_, checkpoint_,
                     shapes_from_};
  options.named = names_;
  for (const std::string& file : expected_files_) {
    std::ranges::copy(load_expected_failures(file), std::back_inserter(options.expected));
  }
  return options;
}

ImplementationSpec Selection::implementation(const ImplementationOptions& options) const {
  if (input() != Input::kGenerated)
    return options.applied_to({.timeout_seconds = kRealSizeTimeoutSeconds});
  limit_worker_threads();
  return options.applied_to({});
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
