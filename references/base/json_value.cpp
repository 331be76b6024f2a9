#include "references/base/json_value.hpp"

#include <nlohmann/json.hpp>

namespace qc {

using Json = nlohmann::ordered_json;

JsonValue::JsonValue() : value_(std::make_unique<Json>()) {}
JsonValue::JsonValue(bool value) : value_(std::make_unique<Json>(value)) {}
JsonValue::JsonValue(Index value) : value_(std::make_unique<Json>(value)) {}
JsonValue::JsonValue(double value) : value_(std::make_unique<Json>(value)) {}
JsonValue::JsonValue(std::string_view value) : value_(std::make_unique<Json>(value)) {}
JsonValue::JsonValue(const JsonValue& other) : value_(std::make_unique<Json>(*other.value_)) {}
JsonValue::~JsonValue() = default;

JsonValue& JsonValue::operator=(JsonValue other) noexcept {
  value_.swap(other.value_);
  return *this;
}

JsonValue JsonValue::object(std::initializer_list<std::pair<std::string_view, JsonValue>> members) {
  JsonValue result;
  *result.value_ = Json::object();
  for (const auto& [key, value] : members) result.set(key, value);
  return result;
}

JsonValue JsonValue::list(std::initializer_list<JsonValue> items) {
  JsonValue result;
  *result.value_ = Json::array();
  for (const JsonValue& item : items) result.push(item);
  return result;
}

JsonValue JsonValue::at(std::string_view key) const {
  JsonValue member;
  *member.value_ = value_->at(std::string(key));
  return member;
}

JsonValue& JsonValue::set(std::string_view key, JsonValue value) {
  (*value_)[std::string(key)] = std::move(*value.value_);
  return *this;
}

JsonValue& JsonValue::push(JsonValue item) {
  value_->push_back(std::move(*item.value_));
  return *this;
}

std::string JsonValue::compact() const {
  return value_->dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string JsonValue::pretty() const {
  return value_->dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace qc
