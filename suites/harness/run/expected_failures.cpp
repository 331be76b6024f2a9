#include "suites/harness/run/expected_failures.hpp"

#include <algorithm>
#include <array>
#include <ctime>
#include <set>

#include <fnmatch.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/stored_format.hpp"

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

/// Of the properties that match. Throws InputError if none does.
Words parameters_of(const std::string& pattern) {
  std::set<std::string> names;
  for (const Suite& suite : all_suites()) {
    const auto matches = [&](const Property& each) { return glob_matches(pattern, each.id); };
    if (std::ranges::none_of(suite.properties, matches)) continue;
    // A suite whose cases hold another's has the parameters of any.
    for (const Suite& other : all_suites()) {
      if (&other == &suite || std::ranges::count(suite.parameters, "property") != 0)
        names.insert(other.parameters.begin(), other.parameters.end());
    }
  }
  if (names.empty()) throw unknown_name(pattern, all_property_ids(), "property");
  return {names.begin(), names.end()};
}

ExpectedFailure entry_from(const JsonView& object) {
  require_members(object,
                  {"property", "params", "kind", "architecture", "link", "expires", "witness"});
  ExpectedFailure entry{.property = object["property"].text(),
                        .architecture = object["architecture"].text(),
                        .link = object["link"].text(),
                        .expires = checked_date(object["expires"])};
  for (const auto& [name, value] : object["params"].members())
    entry.params.push_back(condition_from(name, value));
  if (const JsonView kind = object["kind"]; kind.present())
    entry.kind = blaming(kind, [&] { return kFailureNames.parse(kind.text()); });
  blaming(object, [&] {
    const Words parameters = parameters_of(entry.property);
    for (const Condition& condition : entry.params) {
      require_name(condition.name, parameters, "parameter");
      for (const std::string& name : condition.related())
        require_name(name, parameters, "parameter");
    }
  });
  if (const JsonView witness = object["witness"]; witness.present()) {
    require_members(witness, {"property", "params"});
    entry.witness.emplace(witness["property"].text(), Params::from_json(witness["params"]));
    blaming(witness, [&] { property_of_case(entry.witness->first, entry.witness->second); });
    if (!entry.covers(entry.witness->first, entry.witness->second))
      witness.reject("does not match its own entry");
  }
  return entry;
}

}  // namespace

bool ExpectedFailure::covers(const std::string& property_id, const Params& case_params) const {
  return glob_matches(property, property_id) &&
         std::ranges::all_of(params,
                             [&](const Condition& each) { return each.holds(case_params); });
}

bool declares_architecture(const Declaration& declaration, const std::string& pattern) {
  const std::string declared = declaration.text("architecture");
  return glob_matches(pattern, declared) || glob_matches(pattern + ":*", declared);
}

bool ExpectedFailure::applies_to(const Declaration& declaration) const {
  return declares_architecture(declaration, architecture);
}

bool ExpectedFailure::expired() const {
  return date_of(std::time(nullptr)) > expires;
}

Json proposed_entry(const std::string& property, const Params& witness, FailureKind kind,
                    const std::vector<Condition>& conditions, const Declaration& declaration) {
  Json params = Json::object();
  for (const Condition& condition : conditions) params[condition.name] = to_json(condition);
  const std::string architecture = declaration.text("architecture");
  const std::time_t now = std::time(nullptr);
  std::tm last_day{};
  ::gmtime_r(&now, &last_day);
  last_day.tm_mon = last_day.tm_mon / 3 * 3 + 6;
  last_day.tm_mday = 0;
  return Json{{"property", suite_of(property).id + ".*"},
              {"params", params},
              {"kind", kFailureNames(kind)},
              {"architecture", architecture.empty() ? "*" : architecture},
              {"link", "TICKET"},
              {"expires", date_of(::timegm(&last_day))},
              {"witness", Json{{"property", property}, {"params", witness.to_json()}}}};
}

std::vector<ExpectedFailure> load_expected_failures(const std::filesystem::path& file) {
  const JsonView document = JsonView::read(file);
  require_format(document, "quantcheck-expected-failures", 1);
  require_members(document, {"format", "version", "entries"});
  std::vector<ExpectedFailure> entries;
  for (const JsonView& object : document["entries"].items()) entries.push_back(entry_from(object));
  return entries;
}

}  // namespace qc
