#include "references/formats/methods/method.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "references/base/text.hpp"

namespace qc {
namespace {

/// Where settings fit several, the last is implied.
constexpr std::array kMethods{&kMlxMethod,
                              &kGptqMethod,
                              &kAwqMethod,
                              &kQuarkMethod,
                              &kCompressedTensorsMethod,
                              &kModelOptMethod,
                              &kFp8Method,
                              &kFbgemmMethod,
                              &kMxFp4Method,
                              &kMxFp8Method,
                              &kAutoRoundMethod,
                              &kBitsAndBytesMethod};

std::string spelling_of(const JsonView& value) {
  if (value.is_text()) return lower_case(value.text());
  if (value.is_boolean()) return value.boolean() ? "true" : "false";
  return value.is_number() ? fmt::format("{}", value.real()) : "set";
}

void require_key(std::string_view key, const JsonView& value,
                 std::initializer_list<std::string_view> known) {
  if (!value.present() || ((value.is_list() || value.is_object()) && value.size() == 0)) return;
  for (const std::string_view list : known) {
    for (const std::string_view item : split(list, ' ')) {
      if (item == key) return;
      if (const std::size_t equals = item.find('='); item.substr(0, equals) == key)
        return require_one_of(value, item.substr(equals + 1));
    }
  }
  value.reject("may change what the weights compute, and is not supported");
}

}  // namespace

std::vector<std::string_view> sidecar_names() {
  std::vector<std::string_view> names;
  for (const Method* method : kMethods) {
    if (!method->sidecar.empty()) names.push_back(method->sidecar);
  }
  names.emplace_back("quantization_config.json");
  return names;
}

JsonView flattened(const JsonView& settings) {
  if (!settings.present()) return settings;
  // Mistral's own name for FP8. Its activations have stored scales unless it says otherwise.
  if (const JsonView format = settings["qformat_weight"]; format.present()) {
    const bool dynamic = settings["qscheme_act"].text_or("") == "NO_SCALES";
    const Json renamed{{"quant_method", kFp8Method.id},
                       {"fmt", format.text()},
                       {"activation_scheme", dynamic ? "dynamic" : "static"}};
    return JsonView::parse(compact(renamed), settings.file());
  }
  // ModelOpt's lie one level down, and early AutoAWQ had its own names for two of them.
  if (const JsonView inner = settings["quantization"]; inner.is_object()) {
    return inner.or_else(settings);
  }
  if (!settings["w_bit"].present()) return settings;
  const Json renamed = Json::object(
      {{"bits", settings["w_bit"].integer()}, {"group_size", settings["q_group_size"].integer()}});
  return settings.or_else(JsonView::parse(compact(renamed), settings.file()));
}

std::string implied_method(const JsonView& settings) {
  std::string_view implied;
  for (const Method* method : kMethods) {
    if (method->implied_by != nullptr && method->implied_by(settings)) implied = method->id;
  }
  return lower_case(settings["quant_method"].text_or(std::string(implied)));
}

std::string quant_method_of(const JsonView& config) {
  const std::string named = lower_case(config["quant_method"].text_or(""));
  // Engines add the number type to this one, as in "modelopt_fp4".
  return named.starts_with(kModelOptMethod.id) ? std::string(kModelOptMethod.id) : named;
}

const Method* find_method(const JsonView& config) {
  const auto* found = std::ranges::find(kMethods, quant_method_of(config), &Method::id);
  return found == kMethods.end() ? nullptr : *found;
}

const Method& method_of(const JsonView& config) {
  if (const Method* method = find_method(config)) return *method;
  const JsonView named = config["quant_method"];
  named.reject("is " + named.text() + ", which is not supported");
}

void require_known_settings(const JsonView& config) {
  if (config.present()) method_of(config).require_known(config);
}

void require_keys(const JsonView& object, std::initializer_list<std::string_view> known) {
  // Where a list or a name stands in place of an object, no decoder takes the entry.
  if (!object.is_object()) return;
  for (const std::string& key : object.keys()) require_key(key, object[key], known);
}

void require_one_of(const JsonView& value, std::string_view known) {
  if (!value.present() || std::ranges::count(split(known, '|'), spelling_of(value)) != 0) return;
  value.reject(fmt::format("is {}, which is not supported", spelling_of(value)));
}

std::vector<JsonView> with_members(const JsonView& table, std::vector<JsonView> entries) {
  for (const auto& [name, entry] : table.members()) entries.push_back(entry);
  return entries;
}

}  // namespace qc
