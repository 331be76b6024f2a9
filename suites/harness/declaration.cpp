#include "suites/harness/declaration.hpp"

#include <charconv>
#include <iterator>
#include <sstream>

#include <fmt/core.h>

#include "suites/harness/failure.hpp"

namespace qc {
namespace {

[[noreturn]] void reject(std::string_view key, std::string_view value, std::string_view wanted) {
  throw InputError(
      fmt::format("the implementation declares {} as '{}', which is not {}", key, value, wanted));
}

}  // namespace

Settings settings_of(const JsonView& object) {
  Settings settings;
  for (const auto& [name, value] : object.members()) settings.emplace(name, value.text());
  return settings;
}

void Declaration::require(std::initializer_list<std::string_view> operations) const {
  for (const std::string_view operation : operations) {
    if (!offers(operation)) throw Skip(fmt::format("{} is not offered", operation));
  }
}

void Declaration::override_value(std::string_view key, const std::string& value) {
  std::erase_if(values_,
                [&](const auto& entry) { return entry.first.ends_with(fmt::format(".{}", key)); });
  values_.insert_or_assign(std::string(key), value);
}

std::string Declaration::text(std::string_view key, std::string_view fallback) const {
  for (const std::string_view name : {key, key.substr(key.find('.') + 1)}) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
  }
  return std::string(fallback);
}

std::vector<std::string> Declaration::words(std::string_view key, std::string_view fallback) const {
  std::istringstream stream(text(key, fallback));
  return {std::istream_iterator<std::string>(stream), {}};
}

std::vector<Index> Declaration::integers(std::string_view key, std::string_view fallback) const {
  std::vector<Index> numbers;
  for (const std::string& word : words(key, fallback)) {
    const char* end = word.data() + word.size();
    Index& number = numbers.emplace_back(-1);
    if (std::from_chars(word.data(), end, number).ptr != end || number < 1)
      reject(key, word, "a positive integer");
  }
  if (numbers.empty()) reject(key, "", "a positive integer");
  return numbers;
}

Index Declaration::integer(std::string_view key, Index fallback) const {
  return text(key, "").empty() ? fallback : integers(key, "").front();
}

std::vector<DType> Declaration::dtypes(std::string_view family) const {
  const std::string key = fmt::format("{}.dtypes", family);
  std::vector<DType> result;
  for (const std::string& name : words(key, "float16 bfloat16"))
    result.push_back(activation_type(name));
  if (result.empty()) reject(key, "", "a list of types");
  return result;
}

Numerics Declaration::numerics(std::string_view family) const {
  Numerics result = numerics_preset(text(fmt::format("{}.numerics", family), kDefaultNumerics));
  result.k_slice = integer(fmt::format("{}.k_slice", family), result.k_slice);
  return result;
}

}  // namespace qc
