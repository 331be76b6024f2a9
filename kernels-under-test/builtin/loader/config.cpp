#include "builtin/loader/config.hpp"

#include <algorithm>
#include <fstream>

#include <nlohmann/json.hpp>

#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

/// Configs spell an unset key as null as often as they leave it out.
template <class T>
T get(const Json& object, const char* key, const T& fallback) {
  return object.contains(key) && !object.at(key).is_null() ? object.at(key).get<T>() : fallback;
}

std::optional<IntegerScheme> integer_scheme(const Json& group, const std::string& default_format) {
  const Json weights = get(group, "weights", Json::object());
  const int group_size = get(weights, "group_size", -1);
  const auto strategy = get<std::string>(weights, "strategy", group_size > 0 ? "group" : "channel");
  const IntegerScheme scheme{get(weights, "num_bits", 0), strategy == "group" ? group_size : 0,
                             get(weights, "symmetric", true)};
  const bool supported = get(group, "format", default_format) == "pack-quantized" &&
                         get(group, "input_activations", Json()).is_null() &&
                         (scheme.bits == 4 || scheme.bits == 8) &&
                         (strategy == "group" || strategy == "channel");
  return supported ? std::optional(scheme) : std::nullopt;
}

}  // namespace

ModuleList::ModuleList(const Names& entries) {
  for (const std::string& entry : entries) {
    if (entry.starts_with("re:")) {
      patterns_.emplace_back(entry.substr(3));
    } else {
      names_.insert(entry);
    }
  }
}

ModuleList::Match ModuleList::match(const std::string& module) const {
  if (names_.contains(module)) return Match::kName;
  const auto matches = [&](const NamePattern& pattern) { return pattern.matches(module); };
  if (std::ranges::any_of(patterns_, matches)) return Match::kPattern;
  return names_.contains("Linear") ? Match::kClass : Match::kNone;
}

ModelConfig::ModelConfig(const std::filesystem::path& directory) {
  const Json root = Json::parse(std::ifstream(directory / "config.json"));
  const Json text = get(root, "text_config", root);
  experts_ =
      get(text, "num_experts", get(text, "num_local_experts", get(text, "n_routed_experts", 0)));

  const Json quantization =
      get(root, "quantization_config", get(text, "quantization_config", Json()));
  if (quantization.is_null()) return;
  const auto method = get<std::string>(quantization, "quant_method", "");
  refuse_unless(method == "compressed-tensors", "quantization method {} is not supported", method);

  ignore_ = ModuleList(get(quantization, "ignore", Names()));
  const auto format = get<std::string>(quantization, "format", "pack-quantized");
  for (const Json& group : get(quantization, "config_groups", Json::object())) {
    groups_.push_back({ModuleList(get(group, "targets", Names())), integer_scheme(group, format)});
  }
}

std::optional<IntegerScheme> ModelConfig::scheme_of(const std::string& module) const {
  using Match = ModuleList::Match;
  if (groups_.empty() || ignore_.match(module) != Match::kNone) return std::nullopt;
  const auto match_of = [&](const Group& group) { return group.targets.match(module); };
  const Group& best = *std::ranges::max_element(groups_, {}, match_of);
  if (match_of(best) == Match::kNone) return std::nullopt;
  refuse_unless(best.scheme.has_value(), "{} is not weight-only packed int4 or int8", module);
  return best.scheme;
}

}  // namespace builtin
