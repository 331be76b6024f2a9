#include "suites/harness/check/condition.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include <fmt/format.h>
#include <fnmatch.h>

namespace qc {
namespace {

using enum Condition::Test;

constexpr EnumNames<Condition::Test, 7> kTestNames("test", "is", "not", "over", "under", "equals",
                                                   "multiple_of", "not_multiple_of");
constexpr EnumNames<Condition::Test, 7> kTestWords("test", "is", "is not", "is over", "is under",
                                                   "equals", "is a multiple of",
                                                   "is not a multiple of");

bool lists_values(Condition::Test test) {
  return test == kIs || test == kIsNot;
}

/// As a double, in which a product cannot overflow.
std::optional<double> number_in(const Params& params, const Params::Value& operand) {
  const std::string* name = std::get_if<std::string>(&operand);
  if (name != nullptr && !params.has(*name)) return std::nullopt;
  const Index* number = std::get_if<Index>(name == nullptr ? &operand : &params.value(*name));
  return number == nullptr ? std::nullopt : std::optional(static_cast<double>(*number));
}

}  // namespace

bool Condition::holds(const Params& params) const {
  if (!params.has(name)) return false;
  if (lists_values(test)) {
    const std::string text = to_string(params.value(name));
    return (test == kIs) == std::ranges::any_of(operands, [&](const Params::Value& pattern) {
             return ::fnmatch(to_string(pattern).c_str(), text.c_str(), 0) == 0;
           });
  }
  const std::optional<double> value = number_in(params, name);
  double product = 1;
  for (const Params::Value& operand : operands) product *= number_in(params, operand).value_or(NAN);
  if (!value || std::isnan(product)) return false;
  switch (test) {
    case kOver: return *value > product;
    case kUnder: return *value < product;
    case kEquals: return *value == product;
    default: return (test == kMultipleOf) == (std::fmod(*value, product) == 0);
  }
}

std::vector<std::string> Condition::related() const {
  std::vector<std::string> names;
  for (const Params::Value& operand : operands) {
    if (const auto* other = std::get_if<std::string>(&operand); other && !lists_values(test))
      names.push_back(*other);
  }
  return names;
}

std::string to_string(const Condition& condition) {
  std::vector<std::string> words;
  words.reserve(condition.operands.size());
  for (const Params::Value& operand : condition.operands) {
    const std::string word = to_string(operand);
    words.push_back(word.empty() ? "empty" : word);
  }
  return fmt::format("{} {} {}", condition.name, kTestWords(condition.test),
                     fmt::join(words, lists_values(condition.test) ? " or " : " * "));
}

Json to_json(const Condition& condition) {
  Json operands = Json::array();
  for (const Params::Value& operand : condition.operands)
    operands.push_back(std::visit([](const auto& held) { return Json(held); }, operand));
  Json value = operands.size() == 1 ? operands.front() : operands;
  return condition.test == kIs ? value : Json::object({{kTestNames(condition.test), value}});
}

Condition condition_from(const std::string& name, const JsonView& value) {
  Condition condition{name};
  JsonView operands = value;
  if (value.is_object()) {
    if (value.size() != 1) value.reject("must have one member, such as over");
    const auto [test, member] = value.members().front();
    require_name(test, kTestNames.all(), "test");
    condition.test = kTestNames.parse(test);
    operands = member;
    if (operands.is_list() && operands.size() == 0) operands.reject("is empty");
  }
  for (const JsonView& item : operands.is_list() ? operands.items() : std::vector{operands}) {
    const bool is_factor = !lists_values(condition.test) && !item.is_text();
    condition.operands.push_back(is_factor ? item.integer() : Params::value_from_json(item));
  }
  return condition;
}

}  // namespace qc
