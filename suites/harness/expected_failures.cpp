#include "suites/harness/expected_failures.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include <fnmatch.h>

#include "suites/harness/stored_format.hpp"

namespace qc {
namespace {

bool glob_matches(const std::string& pattern, const std::string& text) {
  return ::fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

std::string date_of(std::time_t moment) {
  std::tm parts{};
  std::array<char, sizeof "YYYY-MM-DD"> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F", ::gmtime_r(&moment, &parts))};
}

std::string checked_date(const JsonView& value) {
  std::string text = value.text();
  std::tm parts{};
  // Only a real date, in full, survives the round trip.
  if (::strptime(text.c_str(), "%F", &parts) == nullptr || date_of(::timegm(&parts)) != text) {
    value.reject("is " + text + ", which is not a date as YYYY-MM-DD");
  }
  return text;
}

std::vector<std::string> patterns_of(const JsonView& value) {
  std::vector<std::string> patterns;
  for (const JsonView& item : value.is_list() ? value.items() : std::vector{value}) {
    patterns.push_back(to_string(Params::value_from_json(item)));
  }
  return patterns;
}

ExpectedFailure entry_from(const JsonView& object) {
  ExpectedFailure entry{.property = object["property"].text(),
                        .architecture = object["architecture"].text(),
                        .link = object["link"].text(),
                        .expires = checked_date(object["expires"])};
  for (const auto& [name, value] : object["params"].members())
    entry.params.emplace_back(name, patterns_of(value));
  if (const JsonView kind = object["kind"]; kind.present()) {
    try {
      entry.kind = kFailureNames.parse(kind.text());
    } catch (const InputError& error) {
      kind.reject(std::string("is wrong: ") + error.what());
    }
  }
  if (const JsonView witness = object["witness"]; witness.present()) {
    entry.witness.emplace(witness["property"].text(), Params::from_json(witness["params"]));
    if (!entry.covers(entry.witness->first, entry.witness->second))
      witness.reject("does not match its own entry");
  }
  return entry;
}

}  // namespace

bool ExpectedFailure::covers(const std::string& property_id, const Params& case_params) const {
  return glob_matches(property, property_id) &&
         std::ranges::all_of(params, [&](const auto& wanted) {
           return case_params.has(wanted.first) &&
                  std::ranges::any_of(wanted.second, [&](const std::string& pattern) {
                    return glob_matches(pattern, to_string(case_params.value(wanted.first)));
                  });
         });
}

bool ExpectedFailure::applies_to(const Declaration& declaration) const {
  const std::string declared = declaration.text("architecture", "");
  // "gfx942" also names "gfx942:sramecc+:xnack-".
  return glob_matches(architecture, declared) || glob_matches(architecture + ":*", declared);
}

bool ExpectedFailure::expired() const {
  return date_of(std::time(nullptr)) > expires;
}

std::vector<ExpectedFailure> load_expected_failures(const std::filesystem::path& file) {
  const JsonView document = JsonView::read(file);
  require_format(document, "quantcheck-expected-failures", 1);
  std::vector<ExpectedFailure> entries;
  for (const JsonView& object : document["entries"].items()) entries.push_back(entry_from(object));
  return entries;
}

}  // namespace qc
