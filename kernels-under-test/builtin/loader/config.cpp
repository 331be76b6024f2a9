#include "builtin/loader/config.hpp"

#include <algorithm>
#include <fstream>
#include <map>

#include <quantcheck/mutation.hpp>

#include "builtin/loader/json.hpp"
#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

using Names = std::vector<std::string>;
using Match = ModuleList::Match;

constexpr Dialect kCompressedTensors{.patterns = true, .classes = true};

const std::map<std::string, Dialect> kDialects{
    {"compressed-tensors", kCompressedTensors},
    {"quark", {.patterns = true, .globs = true}},
    {"modelopt", {.globs = true}},
    {"fp8", {.segments = true}},
    {"fbgemm_fp8", {.segments = true}},
    {"mxfp8", {.segments = true}},
    {"bitsandbytes", {.segments = true}},
    {"awq", {.substrings = true}},
    {"gptq", {.substrings = true}},
};

/// The key that lists the modules which stay float differs by method.
Names excluded_in(const Json& quantization) {
  for (const char* key : {"ignore", "exclude", "ignored_layers", "modules_to_not_convert",
                          "exclude_modules", "llm_int8_skip_modules"}) {
    if (Names names = get(quantization, key, Names()); !names.empty()) return names;
  }
  return {};
}

void flatten_into(Names& names, const Json& nested) {
  if (nested.is_string()) {
    names.push_back(nested.get<std::string>());
  } else if (nested.is_array()) {
    for (const Json& item : nested) flatten_into(names, item);
  }
}

ModuleList matching(const std::string& expression) {
  return {{"re:" + expression}, {.patterns = true}};
}

}  // namespace

/// Fills a ModelConfig from its file.
class ModelConfig::Reader {
 public:
  Reader(ModelConfig& config, const std::filesystem::path& file) : config_(config) {
    const Json root = parse(file);
    const Json text = get(root, "text_config", root);
    config.experts_ =
        get(text, "num_experts", get(text, "num_local_experts", get(text, "n_routed_experts", 0)));
    config.shared_experts_ = get(text, "n_shared_experts", 0);
    config.dense_layers_ = get(text, "first_k_dense_replace", 0);
    config.layers_ = get(text, "num_hidden_layers", 0);
    quantization_ = get(root, "quantization_config", get(text, "quantization_config", Json()));
  }

  void read_quantization() {
    if (quantization_.is_null()) return;
    const std::string& method = config_.method_ = get(quantization_, "quant_method", "");
    refuse_unless(is_known_method(method), "quantization method {} is not supported", method);
    const auto dialect = kDialects.find(method);
    config_.excluded_ = {excluded_in(quantization_),
                         dialect == kDialects.end() ? Dialect() : dialect->second};

    if (method == "compressed-tensors") {
      for (const Json& group : get(quantization_, "config_groups", Json::object()))
        add_group({get(group, "targets", Names()), kCompressedTensors}, group);
    } else if (method == "quark") {
      read_quark();
    } else if (method == "gptq") {
      read_gptq();
    } else {
      add_group(matching(method == "mxfp4" ? R"(.*\.experts)" : ""), quantization_);
    }
    for (const auto& [name, overrides] : table("extra_config")) {
      // An entry also covers the modules below it.
      for (const std::string& glob : {name, name + ".*"}) {
        config_.rules_.push_back({NamePattern::from_glob(glob), get(overrides, "bits", 0) >= 16,
                                  scheme_in(quantization_, overrides)});
      }
    }
  }

 private:
  /// Json sorts an object's keys, so their order in the file is noted on the way.
  Json parse(const std::filesystem::path& file) {
    Names path;
    return Json::parse(std::ifstream(file), [&](int depth, Json::parse_event_t event, Json& key) {
      if (event != Json::parse_event_t::key) return true;
      path.resize(depth - 1);
      if (!path.empty()) keys_under_[path.back()].push_back(key);
      path.push_back(key);
      return true;
    });
  }

  /// The members of an object of the quantization config, in the order of the file.
  std::vector<std::pair<std::string, Json>> table(const char* name) {
    const Json members = get(quantization_, name, Json::object());
    std::vector<std::pair<std::string, Json>> rows;
    for (const std::string& key : keys_under_[name]) {
      if (members.contains(key)) rows.emplace_back(key, members.at(key));
    }
    return rows;
  }

  void add_group(ModuleList targets, const Json& entry) {
    config_.groups_.push_back({std::move(targets), scheme_in(quantization_, entry)});
  }

  void read_quark() {
    const Json by_class = get(quantization_, "layer_type_quant_config", Json::object());
    add_group(matching(""),
              get(by_class, "Linear", get(quantization_, "global_quant_config", Json())));
    for (const auto& [glob, layer] : table("layer_quant_config"))
      config_.rules_.push_back(
          {NamePattern::from_glob(glob), false, scheme_in(quantization_, layer)});
  }

  void read_gptq() {
    Names listed;
    QC_UNLESS_BUG("gptq-block-list-ignored")
      flatten_into(listed, get(quantization_, "modules_in_block_to_quantize", Json()));
    add_group(listed.empty() ? matching("") : ModuleList(listed, {.substrings = true}),
              quantization_);
    for (const auto& [rule, overrides] : table("dynamic")) {
      const bool has_sign = rule.starts_with("-:") || rule.starts_with("+:");
      config_.rules_.push_back({NamePattern(rule.substr(has_sign ? 2 : 0)), rule.starts_with("-:"),
                                scheme_in(quantization_, overrides)});
    }
  }

  ModelConfig& config_;
  Json quantization_;
  std::map<std::string, Names> keys_under_;
};

ModelConfig::ModelConfig(const std::filesystem::path& directory) {
  Reader(*this, directory / "config.json").read_quantization();
}

bool ModelConfig::excludes(const std::string& module) const {
  const Rule* rule = rule_for(module);
  return (rule != nullptr && rule->excludes) || excluded_.match(module) != Match::kNone;
}

std::optional<Scheme> ModelConfig::scheme_of(const std::string& module) const {
  if (groups_.empty() || excludes(module)) return std::nullopt;
  // An entry for a layer's experts as a whole covers each of them.
  const std::string experts = ".experts";
  if (const std::size_t at = module.find(experts + ".");
      at != std::string::npos && excluded_.match(module.substr(0, at) + experts) == Match::kName) {
    return std::nullopt;
  }

  const auto match_of = [&](const Group& group) { return group.targets.match(module); };
  const Group& best = *std::ranges::max_element(groups_, {}, match_of);
  if (match_of(best) == Match::kNone) return std::nullopt;
  const Rule* rule = rule_for(module);
  const std::optional<Scheme>& scheme = rule == nullptr ? best.scheme : rule->scheme;
  refuse_unless(scheme.has_value(), "the scheme of {} is not supported", module);
  return scheme;
}

const ModelConfig::Rule* ModelConfig::rule_for(const std::string& module) const {
  const auto found =
      std::ranges::find_if(rules_, [&](const Rule& rule) { return rule.pattern.matches(module); });
  return found == rules_.end() ? nullptr : &*found;
}

}  // namespace builtin
