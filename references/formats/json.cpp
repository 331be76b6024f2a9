#include "references/formats/json.hpp"

#include <limits>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "references/formats/files.hpp"
#include "references/formats/input_error.hpp"

namespace qc {

struct JsonView::Document {
  std::filesystem::path file;
  nlohmann::json root;
};

JsonView JsonView::read(const std::filesystem::path& file) {
  return parse(map_file(file).text(), file);
}

JsonView JsonView::parse(std::string_view text, const std::filesystem::path& file) {
  JsonView view;
  try {
    view.document_ = std::make_shared<Document>(Document{file, nlohmann::json::parse(text)});
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    throw InputError(file, fmt::format("is not valid JSON:{}", what.substr(what.find(']') + 1)));
  }
  view.value_ = &view.document_->root;
  return view;
}

bool JsonView::is_text() const {
  return present() && value_->is_string();
}
bool JsonView::is_list() const {
  return present() && value_->is_array();
}
bool JsonView::is_object() const {
  return present() && value_->is_object();
}
bool JsonView::is_boolean() const {
  return present() && value_->is_boolean();
}
bool JsonView::is_integer() const {
  return present() && value_->is_number_integer();
}
bool JsonView::is_number() const {
  return present() && value_->is_number();
}

JsonView JsonView::operator[](std::string_view key) const {
  const nlohmann::json* member = nullptr;
  if (present()) {
    expect(is_object(), "an object");
    if (const auto found = value_->find(key); found != value_->end()) member = &*found;
  }
  return child(member, key_.empty() ? std::string(key) : fmt::format("{}.{}", key_, key));
}

JsonView JsonView::first_of(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (JsonView member = (*this)[key]; member.present()) return member;
  }
  return (*this)[*keys.begin()];
}

Index JsonView::integer() const {
  expect(is_integer(), "an integer");
  if (value_->is_number_unsigned() &&
      std::cmp_greater(value_->get<std::uint64_t>(), std::numeric_limits<Index>::max())) {
    reject("is too large");
  }
  return value_->get<Index>();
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
  return value_->get<double>();
}

bool JsonView::boolean() const {
  expect(is_boolean(), "true or false");
  return value_->get<bool>();
}

std::string JsonView::text() const {
  expect(is_text(), "a string");
  return value_->get<std::string>();
}

std::vector<JsonView> JsonView::items() const {
  std::vector<JsonView> result;
  if (!present()) return result;
  expect(is_list(), "a list");
  for (const nlohmann::json& item : *value_) {
    result.push_back(child(&item, fmt::format("{}[{}]", key_, result.size())));
  }
  return result;
}

std::vector<std::pair<std::string, JsonView>> JsonView::members() const {
  std::vector<std::pair<std::string, JsonView>> result;
  if (!present()) return result;
  expect(is_object(), "an object");
  for (const auto& [name, member] : value_->get_ref<const nlohmann::json::object_t&>()) {
    result.emplace_back(name, child(&member, key_.empty() ? name : key_ + "." + name));
  }
  return result;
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
  return document_->file;
}

JsonView JsonView::child(const nlohmann::json* value, std::string key) const {
  JsonView view;
  view.document_ = document_;
  view.value_ = value != nullptr && value->is_null() ? nullptr : value;
  view.key_ = std::move(key);
  return view;
}

void JsonView::expect(bool holds, std::string_view wanted) const {
  if (holds) return;
  if (!present()) reject("is missing");
  reject(fmt::format("must be {}, but its type is {}", wanted, value_->type_name()));
}

}  // namespace qc
