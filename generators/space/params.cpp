#include "generators/space/params.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>

#include <fmt/core.h>

#include "references/base/input_error.hpp"

namespace qc {
namespace {

template <class T>
const T& typed(const Params& params, std::string_view name, std::string_view kind) {
  if (const T* value = std::get_if<T>(&params.value(name))) return *value;
  throw InputError(fmt::format("the case's {} must be {}", name, kind));
}

/// A number, a flag or quoted text is JSON. Anything else is text as it stands.
Params::Value value_from_word(const std::string& word) {
  const Json json = Json::parse(word, nullptr, false);
  const bool is_json = json.is_number() || json.is_boolean() || json.is_string();
  return is_json ? Params::value_from_json(JsonView::parse(word, "the case")) : word;
}

std::string as_word(const Params::Value& value) {
  const std::string* text = std::get_if<std::string>(&value);
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::strchr("_-.:/+", letter) != nullptr;
  };
  if (text != nullptr && !text->empty() && std::ranges::all_of(*text, is_plain) &&
      value_from_word(*text) == value) {
    return *text;
  }
  return std::visit([](const auto& held) { return compact(held); }, value);
}

}  // namespace

Params::Value Params::value_from_json(const JsonView& value) {
  if (value.is_boolean()) return value.boolean();
  if (value.is_integer()) return value.integer();
  if (value.is_number()) return value.real();
  return value.text();
}

Params Params::from_json(const JsonView& object) {
  Params params = from_json_as_written(object);
  std::ranges::sort(params.entries_, {}, &Entry::first);
  return params;
}

Params Params::from_json_as_written(const JsonView& object) {
  // Setting one searches them all, and no case has a tenth as many.
  constexpr Index kMostParameters = 1000;
  if (object.size() > kMostParameters) object.reject("has too many parameters");
  Params params;
  for (const auto& [name, member] : object.members_as_written())
    params.set(name, value_from_json(member));
  return params;
}

Params Params::from_text(std::string_view text) {
  constexpr std::string_view kSeparators = " \t\r\n,";
  Params params;
  for (std::size_t at = 0; (at = text.find_first_not_of(kSeparators, at)) < text.size();) {
    const std::size_t equals = text.find('=', at);
    if (equals >= text.find_first_of(kSeparators, at) || equals == at)
      throw InputError(fmt::format("a case is KEY=VALUE pairs, and '{}' is not", text.substr(at)));
    std::size_t end = equals + 1;
    for (bool quoted = false; end < text.size(); ++end) {
      if (!quoted && kSeparators.find(text[end]) != std::string_view::npos) break;
      if (text[end] == '"') quoted = !quoted;
      if (quoted && text[end] == '\\') ++end;
    }
    const std::string_view name = text.substr(at, equals - at);
    if (params.has(name)) throw InputError(fmt::format("the case has {} twice", name));
    params.set(name, value_from_word(std::string(text.substr(equals + 1, end - equals - 1))));
    at = end;
  }
  return params;
}

std::vector<std::string> Params::names() const {
  std::vector<std::string> all(entries_.size());
  std::ranges::transform(entries_, all.begin(), &Entry::first);
  return all;
}

Json Params::to_json() const {
  Json object = Json::object();
  for (const auto& [name, held] : entries_)
    object[name] = std::visit([](const auto& alternative) { return Json(alternative); }, held);
  return object;
}

Params& Params::set(std::string_view name, Value value) {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  if (found == entries_.end()) {
    entries_.emplace_back(name, std::move(value));
  } else {
    found->second = std::move(value);
  }
  return *this;
}

Params& Params::set_all(const Params& changes) {
  for (const auto& [name, value] : changes.entries_) set(name, value);
  return *this;
}

bool Params::includes(const Params& part) const {
  return std::ranges::all_of(part.entries_, [&](const Entry& entry) {
    return entry.first == "seed" || std::ranges::count(entries_, entry) != 0;
  });
}

bool Params::has(std::string_view name) const {
  return std::ranges::count(entries_, name, &Entry::first) != 0;
}

const Params::Value& Params::value(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  if (found == entries_.end()) throw InputError(fmt::format("the case has no {}", name));
  return found->second;
}

bool Params::flag(std::string_view name) const {
  return typed<bool>(*this, name, "true or false");
}

Index Params::integer(std::string_view name) const {
  return typed<Index>(*this, name, "an integer");
}

Index Params::size(std::string_view name) const {
  const Index count = integer(name);
  if (count < 1 || count > Index{1} << 31) {
    throw InputError(fmt::format("the case's {} is {}, and must be from 1 to 2^31", name, count));
  }
  return count;
}

double Params::real(std::string_view name) const {
  return typed<double>(*this, name, "a number with a decimal point");
}

const std::string& Params::text(std::string_view name) const {
  return typed<std::string>(*this, name, "a string");
}

DType Params::dtype(std::string_view name) const {
  return activation_type(text(name));
}

std::string to_string(const Params::Value& value) {
  return std::visit([](const auto& alternative) { return fmt::format("{}", alternative); }, value);
}

std::string to_string(const Params& params) {
  std::string text;
  for (const auto& [name, value] : params.entries())
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, as_word(value));
  return text;
}

}  // namespace qc
