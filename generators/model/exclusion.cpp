#include "generators/model/exclusion.hpp"

#include <algorithm>

#include "generators/layouts/encoder.hpp"

namespace qc {

std::string escaped(std::string_view name) {
  std::string expression;
  for (const char letter : name) expression.append(letter == '.' ? "\\" : "").push_back(letter);
  return expression;
}

void Exclusion::keep_float(const ModelModule& module) {
  for (const StoredLinear& shard : module.shards) keep_float(shard);
}

const Scheme& Exclusion::scheme_of(const StoredLinear& linear) const {
  const auto found = others_.find(linear.name);
  return found == others_.end() ? usual_ : found->second;
}

std::optional<bool> Exclusion::quantized(const ModelModule& module) const {
  const Scheme& first = scheme_of(module.shards.front());
  const auto same = [&](const StoredLinear& shard) { return scheme_of(shard) == first; };
  if (!std::ranges::all_of(module.shards, same)) return std::nullopt;
  return first.quantized();
}

void Exclusion::list(const std::string& entry) {
  // Every entry of GPTQ's list is a regular expression.
  entries_.push_back(quant_method_of(usual_.layout) == "gptq" ? escaped(entry) + "$" : entry);
}

Json Exclusion::quantization_config() const {
  Json config = encoder_of(usual_.layout).config(usual_, entries_);
  for (const auto& [key, value] : keys_) config[key] = value;
  return config;
}

const std::string& quant_method_of(const std::string& layout) {
  return encoder_of(layout).quant_method;
}

}  // namespace qc
