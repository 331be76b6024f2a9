#include "builtin/loader/module_list.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <stdexcept>
#include <string_view>

#include <quantcheck/mutation.hpp>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "builtin/loader/known_bugs.hpp"

namespace builtin {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

constexpr auto kPrefixes = std::to_array<Renaming>({
    {kStoredTower, "visual."},
    {"model.language_model.", "language_model.model."},
});

PCRE2_SPTR units_of(const std::string& text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

}  // namespace

NamePattern::NamePattern(const std::string& expression) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(units_of(expression), expression.size(), PCRE2_ANCHORED, &error,
                                   &offset, nullptr);
  if (code == nullptr) throw std::runtime_error("bad regular expression: " + expression);
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
}

NamePattern NamePattern::from_glob(const std::string& glob) {
  std::string expression;
  for (const char letter : glob) {
    if (letter == '*' || letter == '?') {
      expression += letter == '*' ? ".*" : ".";
      continue;
    }
    if (std::ispunct(static_cast<unsigned char>(letter)) != 0) expression += '\\';
    expression += letter;
  }
  return NamePattern(expression + "$");
}

bool NamePattern::matches(const std::string& name) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  return pcre2_match(static_cast<const pcre2_code*>(code_.get()), units_of(name), name.size(), 0, 0,
                     match.get(), nullptr) >= 0;
}

std::string engine_name(std::string name) {
  for (const auto& [stored, ours] : kPrefixes) {
    if (name.starts_with(stored)) name.replace(0, stored.size(), ours);
  }
  if (name.starts_with("visual.") && name.ends_with(".attn.qkv")) name += "_proj";
  return name;
}

ModuleList::ModuleList(const std::vector<std::string>& entries, Dialect dialect)
    : dialect_(dialect) {
  for (const std::string& entry : entries) {
    if (dialect.patterns && entry.starts_with("re:")) {
      patterns_.emplace_back(entry.substr(3));
    } else if (dialect.globs && entry.find_first_of("*?") != std::string::npos) {
      patterns_.push_back(NamePattern::from_glob(entry));
    } else {
      entries_.insert(entry);
      engine_names_.insert(engine_name(entry));
    }
  }
}

ModuleList::Match ModuleList::match(const std::string& module) const {
  const std::string ours = engine_name(module);
  if (engine_names_.contains(ours)) return Match::kName;
  // A pattern cannot be renamed, so it is held against both names.
  const auto matches = [&](const NamePattern& pattern) {
    if (QC_MUTANT("rename-skips-patterns")) return pattern.matches(ours);
    if (QC_MUTANT("vision-regex-misses-parent-prefix")) return pattern.matches(module);
    return pattern.matches(module) || pattern.matches(ours);
  };
  if (std::ranges::any_of(patterns_, matches) || (dialect_.segments && has_segments_of(module)) ||
      (dialect_.substrings && has_part_of(module))) {
    return Match::kPattern;
  }
  return dialect_.classes && entries_.contains("Linear") ? Match::kClass : Match::kNone;
}

bool ModuleList::has_part_of(const std::string& name) const {
  return std::ranges::any_of(
      entries_, [&](const std::string& entry) { return name.find(entry) != std::string::npos; });
}

bool ModuleList::has_segments_of(const std::string& name) const {
  if (QC_MUTANT("gate-matches-gate-up-proj")) return has_part_of(name);
  if (QC_MUTANT("short-exclusions-need-exact-match")) return entries_.contains(name);
  if (QC_MUTANT("layer-1-matches-layer-10") && bugs::any_begins(entries_, name)) return true;
  const std::string dotted = name + ".";
  for (std::size_t begin = 0; begin < dotted.size(); begin = dotted.find('.', begin) + 1) {
    for (std::size_t end = dotted.find('.', begin); end != std::string::npos;
         end = dotted.find('.', end + 1)) {
      if (entries_.contains(dotted.substr(begin, end - begin))) return true;
    }
  }
  return false;
}

}  // namespace builtin
