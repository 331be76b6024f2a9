#include "references/base/json.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "references/base/json_document.hpp"
#include "references/base/limits.hpp"

namespace qc {

std::string compact(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string pretty(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json merged(Json object, const Json& more) {
  object.update(more);
  return object;
}

JsonView JsonView::read(const std::filesystem::path& file) {
  const InputFile input(file);
  if (input.size() > limits::kJsonBytes) {
    throw InputError(file, fmt::format("has {} bytes, past the limit of {} for a JSON file",
                                       input.size(), limits::kJsonBytes));
  }
  std::string text = input.read({0, input.size()});
  if (std::string respelled = respelled_as_json(text); !respelled.empty()) text.swap(respelled);
  return parse(text, file);
}

JsonView JsonView::parse(std::string_view text, const std::filesystem::path& file) {
  JsonView view;
  view.document_ = std::make_shared<JsonDocument>(text, file);
  view.value_ = &view.document_->root();
  return view;
}

template <class T>
bool JsonView::holds() const {
  return present() && std::holds_alternative<T>(value_->value);
}

bool JsonView::is_text() const {
  return holds<std::string_view>();
}
bool JsonView::is_list() const {
  return holds<JsonNode::List>();
}
bool JsonView::is_object() const {
  return holds<JsonNode::Object>();
}
bool JsonView::is_boolean() const {
  return holds<bool>();
}
bool JsonView::is_integer() const {
  return holds<Index>() || holds<std::uint64_t>();
}
bool JsonView::is_number() const {
  return is_integer() || holds<double>();
}

JsonView JsonView::operator[](std::string_view key) const {
  if (!present()) return member(nullptr, key);
  expect(is_object(), "an object");
  const auto nodes = document_->children(*value_);
  const auto found = std::ranges::lower_bound(nodes, key, {}, &JsonNode::name);
  JsonView own = member(found != nodes.end() && (*found)->name == key ? *found : nullptr, key);
  if (own.present() || !defaults_) return own;
  const JsonView inherited = (*defaults_)[key];
  return inherited.present() ? inherited : own;
}

JsonView JsonView::first_of(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (JsonView member = (*this)[key]; member.present()) return member;
  }
  return (*this)[*keys.begin()];
}

JsonView JsonView::or_else(const JsonView& defaults) const {
  if (!present()) return defaults;
  JsonView view = *this;
  view.defaults_ = std::make_shared<JsonView>(defaults_ ? defaults_->or_else(defaults) : defaults);
  return view;
}

Index JsonView::integer() const {
  expect(is_integer(), "an integer");
  if (!holds<Index>()) reject("is too large");
  return std::get<Index>(value_->value);
}

Index JsonView::integer_in(Index lowest, Index highest) const {
  const Index value = integer();
  if (value < lowest || value > highest) {
    reject(fmt::format("is {}, and must be from {} to {}", value, lowest, highest));
  }
  return value;
}

double JsonView::real() const {
  expect(is_number(), "a number");
  if (holds<Index>()) return static_cast<double>(integer());
  if (holds<double>()) return std::get<double>(value_->value);
  return static_cast<double>(std::get<std::uint64_t>(value_->value));
}

bool JsonView::boolean() const {
  expect(is_boolean(), "true or false");
  return std::get<bool>(value_->value);
}

std::string JsonView::text() const {
  expect(is_text(), "a string");
  return std::string(std::get<std::string_view>(value_->value));
}

std::vector<JsonView> JsonView::items() const {
  std::vector<JsonView> result;
  if (!present()) return result;
  expect(is_list(), "a list");
  result.reserve(size());
  for (const JsonNode* item : document_->children(*value_)) {
    result.push_back(child(item, fmt::format("{}[{}]", key_, result.size())));
  }
  return result;
}

std::vector<std::pair<std::string, JsonView>> JsonView::members() const {
  std::vector<std::pair<std::string, JsonView>> result;
  for_each_member(
      [&](std::string_view name, const JsonView& value) { result.emplace_back(name, value); });
  return result;
}

std::vector<std::pair<std::string, JsonView>> JsonView::members_as_written() const {
  std::vector<std::pair<std::string, JsonView>> result;
  if (!present()) return result;
  expect(is_object(), "an object");
  const auto sorted = document_->children(*value_);
  std::vector<const JsonNode*> nodes(sorted.begin(), sorted.end());
  std::ranges::sort(nodes);
  for (const JsonNode* node : nodes) result.emplace_back(node->name, member(node, node->name));
  return result;
}

void JsonView::for_each_member(
    const std::function<void(std::string_view, const JsonView&)>& visit) const {
  if (!present()) return;
  expect(is_object(), "an object");
  for (const JsonNode* node : document_->children(*value_)) {
    visit(node->name, member(node, node->name));
  }
}

std::vector<std::string> JsonView::keys() const {
  std::vector<std::string> result = defaults_ ? defaults_->keys() : std::vector<std::string>();
  for_each_member([&](std::string_view name, const JsonView&) { result.emplace_back(name); });
  std::ranges::sort(result);
  result.erase(std::ranges::unique(result).begin(), result.end());
  return result;
}

Index JsonView::size() const {
  return present() ? std::ssize(document_->children(*value_)) : 0;
}

std::vector<std::string> JsonView::texts() const {
  std::vector<std::string> result;
  for (const JsonView& item : items()) result.push_back(item.text());
  return result;
}

std::vector<Index> JsonView::integers() const {
  std::vector<Index> result;
  for (const JsonView& item : items()) result.push_back(item.integer());
  return result;
}

void JsonView::reject(const std::string& complaint) const {
  throw InputError(file(), (key_.empty() ? "the top level" : key_) + " " + complaint);
}

const std::filesystem::path& JsonView::file() const {
  return document_->file();
}

JsonView JsonView::child(const JsonNode* value, std::string key) const {
  JsonView view;
  view.document_ = document_;
  view.value_ = value;
  if (view.holds<std::monostate>()) view.value_ = nullptr;
  view.key_ = std::move(key);
  return view;
}

JsonView JsonView::member(const JsonNode* value, std::string_view name) const {
  // Every value below carries the path, so a huge key must not be part of it.
  name = name.substr(0, limits::kTensorNameBytes);
  std::string path;
  path.reserve(key_.size() + 1 + name.size());
  path.append(key_).append(key_.empty() ? "" : ".").append(name);
  return child(value, std::move(path));
}

void JsonView::expect(bool as_wanted, std::string_view wanted) const {
  if (as_wanted) return;
  if (!present()) reject("is missing");
  // In the order of JsonNode's alternatives.
  constexpr std::array kTypes{"null",  "boolean", "integer", "integer",
                              "float", "string",  "array",   "object"};
  reject(fmt::format("must be {}, but its type is {}", wanted, kTypes.at(value_->value.index())));
}

}  // namespace qc
