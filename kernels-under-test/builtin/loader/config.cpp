#include "builtin/loader/config.hpp"

#include <algorithm>
#include <fstream>

#include "builtin/loader/json.hpp"
#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

using Names = std::vector<std::string>;

/// The key that lists the modules which stay float differs by method.
Names excluded_in(const Json& quantization) {
  for (const char* key : {"ignore", "exclude", "ignored_layers", "modules_to_not_convert"}) {
    if (Names names = get(quantization, key, Names()); !names.empty()) return names;
  }
  return {};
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
  refuse_unless(is_known_method(method), "quantization method {} is not supported", method);

  ignore_ = ModuleList(excluded_in(quantization));
  if (method != "compressed-tensors") {
    const Json entry = get(quantization, "global_quant_config", quantization);
    groups_.push_back({ModuleList({"Linear"}), scheme_in(quantization, entry)});
    return;
  }
  for (const Json& group : get(quantization, "config_groups", Json::object())) {
    groups_.push_back({ModuleList(get(group, "targets", Names())), scheme_in(quantization, group)});
  }
}

std::optional<Scheme> ModelConfig::scheme_of(const std::string& module) const {
  using Match = ModuleList::Match;
  if (groups_.empty() || ignore_.match(module) != Match::kNone) return std::nullopt;
  const auto match_of = [&](const Group& group) { return group.targets.match(module); };
  const Group& best = *std::ranges::max_element(groups_, {}, match_of);
  if (match_of(best) == Match::kNone) return std::nullopt;
  refuse_unless(best.scheme.has_value(), "the scheme of {} is not supported", module);
  return best.scheme;
}

}  // namespace builtin
