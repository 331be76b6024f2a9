#include "suites/tools/audit/findings.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include <fmt/core.h>

#include "suites/harness/report/printable.hpp"
#include "suites/tools/audit/module_names.hpp"

namespace qc::audit {
namespace {

const char* name_of(Severity severity) {
  return severity == Severity::kError ? "error" : "warning";
}

/// The few that follow a finding's first module, or the kinds that many are of.
std::string listing(const std::vector<std::string>& modules) {
  constexpr std::size_t kShown = 6;
  const bool in_full = modules.size() <= 2;
  std::set<std::string> kinds;
  for (const std::string& module : modules)
    kinds.insert(in_full ? module : without_numbers(module));
  if (kinds.size() > 3) {
    std::set<std::string> blocks;
    for (const std::string& kind : kinds)
      blocks.insert(parent_of(kind).ends_with('*') || parent_of(kind).empty()
                        ? kind
                        : std::string(parent_of(kind)));
    kinds = std::move(blocks);
  }
  std::string text;
  for (std::size_t shown = 0; const std::string& kind : kinds) {
    if (shown++ == kShown) return text + " and others";
    text += (text.empty() ? "" : ", ") + indented(kind, 2);
  }
  return text;
}

/// Several shards may ask for the same entry.
std::vector<std::string> each_once(std::vector<std::string> entries) {
  std::set<std::string> seen;
  std::erase_if(entries, [&](const std::string& entry) { return !seen.insert(entry).second; });
  return entries;
}

}  // namespace

void Findings::add(Finding finding) {
  const auto [place, is_new] =
      finding.cause.empty()
          ? std::pair(by_cause_.end(), true)
          : by_cause_.try_emplace({finding.severity, finding.check, finding.cause}, all_.size());
  if (is_new) return all_.push_back(std::move(finding));
  Finding& first = all_[place->second];
  if (finding.module != (first.others.empty() ? first.module : first.others.back()))
    first.others.push_back(std::move(finding.module));
  if (first.fix && finding.fix)
    std::ranges::move(finding.fix->add, std::back_inserter(first.fix->add));
}

void Findings::error(std::string_view check, std::string module, std::string message,
                     std::string cause) {
  add({.severity = Severity::kError,
       .check = check,
       .module = std::move(module),
       .message = std::move(message),
       .cause = std::move(cause)});
}

void Findings::error(std::string_view check, std::string module, std::string message) {
  add({Severity::kError, check, std::move(module), std::move(message)});
}

void Findings::warn(std::string_view check, std::string module, std::string message) {
  add({Severity::kWarning, check, std::move(module), std::move(message)});
}

void Findings::note_limit(std::string message) {
  not_checked(std::move(message));
  all_.back().allows_pass = true;
}

std::vector<std::string> Findings::unchecked() const {
  std::set<std::string> messages;
  for (const Finding& finding : all_) {
    if (finding.check != "not-checked" || finding.allows_pass) continue;
    messages.insert(finding.module.empty()
                        ? finding.message
                        : without_numbers(finding.module) + ": " + finding.message);
  }
  return {messages.begin(), messages.end()};
}

Index Findings::count(Severity severity) const {
  return std::ranges::count(all_, severity, &Finding::severity);
}

std::vector<const Finding*> Findings::errors_first() const {
  std::vector<const Finding*> order;
  for (const Severity severity : {Severity::kError, Severity::kWarning}) {
    for (const Finding& finding : all_) {
      if (finding.severity == severity) order.push_back(&finding);
    }
  }
  return order;
}

std::string Findings::text() const {
  using Kind = std::tuple<Severity, std::string_view, std::string>;
  std::map<Kind, std::size_t> places;
  std::vector<std::vector<const Finding*>> groups;
  for (const Finding* finding : errors_first()) {
    const Kind kind{finding->severity, finding->check,
                    !finding->cause.empty()   ? finding->cause
                    : finding->module.empty() ? finding->message
                                              : without_numbers(finding->module)};
    const auto [place, is_new] = places.try_emplace(kind, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(finding);
  }

  std::string text;
  for (const std::vector<const Finding*>& group : groups) {
    const Finding& first = *group.front();
    text += fmt::format("{} [{}]{}{}\n  {}\n", name_of(first.severity), first.check,
                        first.module.empty() ? "" : " ", indented(first.module, 2),
                        indented(first.message, 2));
    std::vector<std::string> others = first.others;
    for (std::size_t i = 1; i < group.size(); ++i) others.push_back(group[i]->module);
    if (!others.empty()) {
      text += fmt::format("  And {} more in {}; --json lists them all.\n", others.size(),
                          listing(others));
    }
  }
  return text;
}

Json Findings::json() const {
  Json list = Json::array();
  for (const Finding* finding : errors_first()) {
    Json item{{"severity", name_of(finding->severity)},
              {"check", finding->check},
              {"module", finding->module},
              {"message", finding->message}};
    if (!finding->others.empty()) item["other_modules"] = finding->others;
    if (const std::optional<Fix>& fix = finding->fix) {
      item["fix"] = Json{{"key", fix->key}, {"remove", fix->remove}, {"add", each_once(fix->add)}};
    }
    list.push_back(item);
  }
  return list;
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr std::size_t kShown = 3;
  std::string text;
  for (std::size_t i = 0; i < std::min(kShown, names.size()); ++i) {
    text += (i == 0 ? "" : ", ") + compact(names[i]);
  }
  return names.size() > kShown ? fmt::format("{} and {} more", text, names.size() - kShown) : text;
}

}  // namespace qc::audit
