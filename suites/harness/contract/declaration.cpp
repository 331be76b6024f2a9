#include "suites/harness/contract/declaration.hpp"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <sstream>

#include <fmt/format.h>

#include "references/base/lookup.hpp"
#include "suites/harness/check/failure.hpp"

namespace qc {
namespace {

Words words_in(const std::string& value) {
  std::istringstream stream(value);
  return {std::istream_iterator<std::string>(stream), {}};
}

Index positive_integer(const std::string& word) {
  const char* end = word.data() + word.size();
  Index number = 0;
  if (std::from_chars(word.data(), end, number).ptr != end || number < 1)
    throw InputError(fmt::format("'{}' is not a positive integer", word));
  return number;
}

/// The words that a key may hold. One that is declared for every family may hold those of any.
Words known_words(const std::string& name, const Words& declared) {
  const std::vector<const Key*> keys = keys_named(name);
  if (keys.front()->id == "row_strides") {
    const std::string family = name == "row_strides" ? "" : name.substr(0, name.find('.'));
    Words usual = tensors_of(family, false);
    const auto is_usual = [&](const std::string& word) { return std::ranges::count(usual, word); };
    return std::ranges::all_of(declared, is_usual) ? usual : tensors_of(family, true);
  }
  std::set<std::string> known;
  for (const Key* key : keys) known.insert(key->known.begin(), key->known.end());
  return {known.begin(), known.end()};
}

void check_value(const std::string& name, Key::Form form, const std::string& value) {
  using enum Key::Form;
  if (form == kText) return;
  const Words words = words_in(value);
  if (words.empty() && form != kWords && form != kSize) throw InputError("it is empty");
  if (words.size() > 1 && (form == kWord || form == kSize)) throw InputError("it takes one value");
  const Words known = known_words(name, words);
  for (const std::string& word : words) {
    if (form == kSize || form == kSizes) positive_integer(word);
    if (!known.empty()) require_name(word, known, "value");
  }
}

}  // namespace

Settings settings_of(const JsonView& object) {
  Settings settings;
  for (const auto& [name, value] : object.members()) settings.emplace(name, value.text());
  return settings;
}

Declaration::Declaration(const Words& operations, Settings values, Settings withdrawn)
    : operations_(operations.begin(), operations.end()),
      values_(std::move(values)),
      withdrawn_(std::move(withdrawn)) {
  for (const std::string& operation : operations_) require_operation(operation);
  for (const auto& [operation, reason] : withdrawn_) require_operation(operation);
  for (const auto& [name, value] : values_) {
    const Key::Form form = keys_named(name).front()->form;
    try {
      check_value(name, form, value);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{} is declared as '{}', but {}", name, value, error.what()));
    }
  }
}

void Declaration::require(std::initializer_list<std::string_view> operations) const {
  for (const std::string_view operation : operations) {
    if (withdrawn_.contains(operation)) throw Skip(fmt::format("{} was withdrawn", operation));
    if (!offers(operation)) throw Skip(fmt::format("{} is not offered", operation));
  }
}

void Declaration::override_value(std::string_view key, const std::string& value) {
  std::erase_if(values_,
                [&](const auto& entry) { return entry.first.ends_with(fmt::format(".{}", key)); });
  values_.insert_or_assign(std::string(key), value);
}

const std::string* Declaration::find(std::string_view key) const {
  const Key& known = *keys_named(key).front();
  const std::string of_family = fmt::format("{}.{}", key.substr(0, key.find('.')), known.id);
  for (const std::string_view name :
       std::initializer_list<std::string_view>{key, of_family, known.id}) {
    if (const auto found = values_.find(name); found != values_.end()) return &found->second;
  }
  return nullptr;
}

std::string Declaration::text(std::string_view key) const {
  const std::string* declared = find(key);
  return declared != nullptr ? *declared : keys_named(key).front()->fallback;
}

Words Declaration::words(std::string_view key) const {
  return words_in(text(key));
}

std::vector<Index> Declaration::integers(std::string_view key) const {
  std::vector<Index> numbers;
  for (const std::string& word : words(key)) numbers.push_back(positive_integer(word));
  return numbers;
}

Index Declaration::integer(std::string_view key) const {
  Words value = words(key);
  if (value.empty()) value = words_in(keys_named(key).front()->fallback);
  return value.empty() ? 0 : positive_integer(value.front());
}

std::vector<DType> Declaration::dtypes(std::string_view family) const {
  std::vector<DType> result;
  for (const std::string& name : words(fmt::format("{}.dtypes", family)))
    result.push_back(activation_type(name));
  return result;
}

Numerics Declaration::numerics(std::string_view family, const Settings& facts) const {
  Words names = words(fmt::format("{}.numerics", family));
  if (const auto fact = facts.find("numerics"); fact != facts.end()) {
    for (const std::string& name : words_in(fact->second)) {
      require_name(name, ids_of(numerics_additions()), "addition in the fact numerics");
      names.push_back(name);
    }
  }
  Numerics result = numerics_named(fmt::format("{}", fmt::join(names, " ")));
  if (const Index slice = integer(fmt::format("{}.k_slice", family)); slice != 0)
    result.k_slice = slice;
  return result;
}

}  // namespace qc
