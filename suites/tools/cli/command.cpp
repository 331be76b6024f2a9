#include "suites/tools/cli/command.hpp"

#include <algorithm>
#include <cstdio>

#include <fmt/core.h>

#include "references/base/lookup.hpp"
#include "suites/harness/worker/launchers.hpp"

namespace qc {

std::vector<Option> joined(std::initializer_list<std::vector<Option>> groups) {
  std::vector<Option> all;
  for (const std::vector<Option>& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

std::vector<Option> only(std::vector<Option> options, const std::set<std::string>& names) {
  std::erase_if(options, [&](const Option& option) { return !names.contains(option.name()); });
  return options;
}

std::optional<Index> checked_count(std::optional<Index> given, const char* option,
                                   std::optional<Index> most) {
  if (!given || (*given >= 1 && *given <= most.value_or(*given))) return given;
  throw InputError(fmt::format("{} is {}, and must be {}", option, *given,
                               most ? fmt::format("from 1 to {}", *most) : "at least 1"));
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

std::vector<Option> ImplementationOptions::options() {
  return {
      {"--impl IMPL", &name_, "A name from `list impls`, a shared library or a Python file"},
      {"--mutant BUG", &mutants_, "Switch on a bug from `list bugs`"},
      {"--bugs DIR", &bugs_folder_, "Records of the implementation's own bugs, in place of ours"},
      {"--set NAME=VALUE", &settings_,
       "An option of the implementation's own, such as arch=gfx942"},
      {"--numerics PRESET", &numerics_,
       "Judge by a preset from `list numerics`, not the declared one"},
      {"--timeout SECONDS", &timeout_,
       "When a call counts as hung. Default: 30, or 900 for a real model"},
  };
}

ImplementationSpec ImplementationOptions::applied_to(ImplementationSpec base) const {
  const Words given_before = base.mutants;
  if (has_name()) {
    require_implementation(name_);
    base = {.name = name_, .timeout_seconds = base.timeout_seconds};
  }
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
  if (!numerics_.empty())
    base.numerics = find_by_id(numerics_presets(), numerics_, "numerics preset").id;
  base.timeout_seconds = timeout_.value_or(base.timeout_seconds);
  if (!(base.timeout_seconds > 0)) throw InputError("--timeout must be above 0");
  return base;
}

const std::vector<BugRecord>& ImplementationOptions::bugs() const {
  if (!has_own_bugs()) return known_bugs();
  if (own_bugs_.empty()) own_bugs_ = load_bug_records(bugs_folder_);
  return own_bugs_;
}

}  // namespace qc
