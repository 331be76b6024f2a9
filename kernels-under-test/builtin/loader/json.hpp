#pragma once

#include <nlohmann/json.hpp>

namespace builtin {

using Json = nlohmann::json;

/// Configs spell an unset key as null as often as they leave it out.
template <class T>
T get(const Json& object, const char* key, const T& fallback) {
  return object.contains(key) && !object.at(key).is_null() ? object.at(key).get<T>() : fallback;
}

inline std::string get(const Json& object, const char* key, const char* fallback) {
  return get<std::string>(object, key, fallback);
}

}  // namespace builtin
