#include "suites/tools/audit/selection.hpp"

#include <algorithm>
#include <limits>

#include <fmt/core.h>

#include "references/formats/layouts/decoder.hpp"

namespace qc::audit {
namespace {

/// A `*` becomes any number.
std::string as_regex(std::string_view name) {
  std::string regex;
  for (const char letter : name) {
    if (std::string_view(R"(\.^$|()[]{}+?)").find(letter) != std::string_view::npos) regex += '\\';
    regex += letter == '*' ? R"(\d+)" : std::string(1, letter);
  }
  return regex;
}

}  // namespace

std::string Entry::cited() const {
  return fmt::format("the {} entry {}", key, compact(text));
}

Selection::Selection(const ModelConfig& model, Findings& findings)
    : config_(model.quantization()), method_(config_.present() ? quant_method_of(config_) : "") {
  if (!config_.present()) return;
  if (method_.empty() || std::ranges::count(decoders(), method_, &Decoder::quant_method) == 0) {
    understood_ = false;
    findings.not_checked(
        fmt::format("{}, so the audit cannot tell which modules it quantizes, or how.",
                    method_.empty() ? "The quantization config names no quant_method"
                                    : "The quant_method " + compact(method_) + " is not known"));
  } else if (method_ == "compressed-tensors") {
    read_compressed_tensors(findings);
  } else if (method_ == "gptq") {
    read_gptq(findings);
  } else if (method_ == "quark") {
    read_quark(findings);
  } else if (method_ == "modelopt") {
    read_modelopt(findings);
  } else {
    if (method_ == "mxfp4") reach_ = Reach::kExperts;
    read_exclusions({"modules_to_not_convert", "ignored_layers"});
    default_rule_ = add_rule(config_, "", findings);
    if (method_ == "fp8") read_fp8(config_.or_else(model.text())["expert_dtype"], findings);
  }
}

Decision Selection::decide(const std::string& module, const Place& place,
                           std::string_view class_name) {
  std::vector<Index> matched;
  if (!entries_.empty()) {
    if (!class_name.empty()) matched = classes_.matches(class_name);
    for (const std::string& spelling : spellings_of(module, place)) {
      const std::vector<Index> more = names_.matches(spelling);
      matched.insert(matched.end(), more.begin(), more.end());
    }
  }
  std::ranges::sort(matched);

  bool required = required_entries_.count == 0 || place.role == Role::kHead;
  Index best = std::numeric_limits<Index>::max();
  for (const Index number : matched) {
    ++entries_[number].uses;
    required = required || required_entries_.contains(number);
    if (!required_entries_.contains(number)) best = std::min(best, entries_[number].rank);
  }

  Decision decision;
  const auto add = [&](const Rule* rule) {
    if (rule != nullptr && rule->quantizes() && std::ranges::count(decision.rules, rule) == 0) {
      decision.rules.push_back(rule);
    }
  };
  for (const Index number : matched) {
    const Entry& entry = entries_[number];
    if (entry.rank != best || required_entries_.contains(number)) continue;
    if (entry.rule == nullptr) return {&entry};
    add(entry.rule);
  }
  if (best == std::numeric_limits<Index>::max() && class_name == "Linear")
    add(place.of_experts && experts_rule_ != nullptr ? experts_rule_ : default_rule_);
  const bool spared_head = place.role == Role::kHead && method_ == "gptq" && !quantizes_head_;
  return required && !spared_head ? decision : Decision();
}

std::string Selection::spelling_for(const std::string& module, const Place& place) const {
  if (method_ != "gptq") return module;
  // Engines try a GPTQ rule on the fused name alone, and GPTQModel on the stored one.
  if (!place.fusion || place.of_experts) return "-:" + as_regex(module) + "$";
  return fmt::format("-:({}|{})$", as_regex(module), as_regex(place.fusion->name));
}

std::optional<std::string> Selection::spelling_for_all(const std::string& numberless) const {
  if (method_ == "gptq") return "-:" + as_regex(numberless) + "$";
  if (method_ != "compressed-tensors" && method_ != "quark") return std::nullopt;
  // An engine renames the prefix of a name, but cannot do that inside an expression.
  const std::size_t layers = numberless.find(".layers.");
  return layers == std::string::npos
             ? std::nullopt
             : std::optional("re:.*" + as_regex(numberless.substr(layers)) + "$");
}

}  // namespace qc::audit
