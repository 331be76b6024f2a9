#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "references/model/gguf_experts.hpp"
#include "suites/tools/audit/gguf_model.hpp"
#include "suites/tools/audit/needs.hpp"

namespace qc::audit {
namespace {

/// What a layer of any architecture needs, given what it has.
const Needs& gguf_layer_needs() {
  static const Words outputs{"attn_output", "attn_output_a", "attn_out", "ssm_out"};
  static const Words ups{"ffn_up_exps", "ffn_gate_up_exps"};
  static const Needs needs{
      {{"attn_q"}, outputs},
      {{"attn_q_b"}, outputs},
      {{"attn_qkv"}, outputs},
      {{"attn_k", "attn_v"}, {"attn_q", "attn_q_b"}},
      {{"attn_q", "attn_v"}, {"attn_k"}},
      {{"attn_q_a"}, {"attn_q_b"}},
      {{"attn_q_b"}, {"attn_q_a"}},
      {{"attn_kv_a_mqa"}, {"attn_kv_b", "attn_k_b"}},
      {{"attn_kv_a_mqa"}, {"attn_q", "attn_q_b"}},
      {{"attn_kv_b"}, {"attn_kv_a_mqa"}},
      {{"attn_k_b"}, {"attn_kv_a_mqa"}},
      {{"attn_k_b"}, {"attn_v_b"}},
      {{"ssm_in"}, {"ssm_out"}},
      {{"ffn_gate"}, {"ffn_up"}},
      {{"ffn_up"}, {"ffn_down"}},
      {{"ffn_down"}, {"ffn_up"}},
      {{"ffn_up_shexp"}, {"ffn_down_shexp"}},
      {{"ffn_down_shexp"}, {"ffn_up_shexp"}},
      {{"ffn_gate_inp"}, {"ffn_down_exps"}},
      {{"ffn_gate_inp"}, ups},
      {{"ffn_gate_exps"}, ups},
      {{"ffn_down_exps"}, ups},
      {{"ffn_down_exps"}, {"ffn_gate_inp"}},
      {{"ffn_up_exps"}, {"ffn_down_exps"}},
      {{"ffn_gate_up_exps"}, {"ffn_down_exps"}},
  };
  return needs;
}

/// What a layer needs as well if feed-forward blocks have a gate.
const Needs& gguf_gate_needs() {
  static const Needs needs{{{"ffn_up"}, {"ffn_gate"}},
                           {{"ffn_up_exps"}, {"ffn_gate_exps"}},
                           {{"ffn_up_shexp"}, {"ffn_gate_shexp"}}};
  return needs;
}

/// What a layer needs as well if every layer has attention and a feed-forward block.
const Needs& gguf_plain_needs() {
  static const Needs needs{{{}, {"attn_q", "attn_qkv", "attn_q_b"}},
                           {{}, {"attn_k", "attn_qkv", "attn_kv_a_mqa"}},
                           {{}, {"attn_v", "attn_qkv", "attn_kv_a_mqa"}},
                           {{}, {"attn_output"}},
                           {{}, {"ffn_down", "ffn_down_exps", "ffn_gate_inp"}}};
  return needs;
}

/// For each layer, the roles of its weights, such as "attn_q".
using GgufLayers = std::map<Index, Names>;

GgufLayers layers_of(const std::vector<const GgufFile*>& parts) {
  GgufLayers layers;
  for (const GgufFile* part : parts) {
    for (const GgufTensor& tensor : part->tensors()) {
      const GgufName name(tensor.name);
      if (!name.layer || !name.role.ends_with(kGgufWeightSuffix)) continue;
      std::string_view role =
          std::string_view(tensor.name).substr(tensor.name.size() - name.role.size());
      role.remove_suffix(kGgufWeightSuffix.size());
      layers[*name.layer].insert(role);
    }
  }
  return layers;
}

/// `anywhere` are the roles that some layer has.
Needs needs_of_layers(const GgufFile& first, const Names& anywhere) {
  Needs needs = gguf_layer_needs();
  for (const Need& need : gguf_gate_needs()) {
    if (has_plain_layers(first) || anywhere.contains(need.one_of.front())) needs.push_back(need);
  }
  if (!has_plain_layers(first)) return needs;
  std::ranges::copy(gguf_plain_needs(), std::back_inserter(needs));
  for (const std::string_view norm : {"attn_norm", "ffn_norm", "attn_q_norm", "attn_k_norm"}) {
    if (anywhere.contains(norm)) needs.push_back({{}, {norm}});
  }
  return needs;
}

}  // namespace

bool has_plain_layers(const GgufFile& first) {
  static const Names plain{
      "llama",   "llama4",    "qwen2",   "qwen3",     "qwen2moe", "qwen3moe",   "qwen2vl",
      "qwen3vl", "gemma",     "gemma2",  "gemma3",    "granite",  "olmo2",      "olmoe",
      "gpt-oss", "deepseek2", "glm4moe", "command-r", "mistral3", "minimax-m2", "qwen3vlmoe"};
  return plain.contains(first.text("general.architecture").value_or(""));
}

void check_gguf_layers(const GgufParts& parts, Findings& findings) {
  const GgufFile& first = *parts.files().front();
  const GgufLayers layers = layers_of(parts.files());
  const std::optional<Index> stated = first.model_integer("block_count");
  const std::string architecture = first.text("general.architecture").value_or("");
  // Deci's models leave out blocks, and whole layers.
  if (!stated || *stated < 1 || architecture == "deci" ||
      (layers.empty() && !has_plain_layers(first))) {
    findings.not_checked(
        "block_count and the names of the tensors do not tell which layers there must be, so "
        "missing ones are not looked for.");
    return;
  }
  // Draft layers come last, and may be left out.
  const Index count =
      *stated -
      std::clamp<Index>(first.model_integer("nextn_predict_layers").value_or(0), 0, *stated);
  std::set<Index> numbers;
  Names anywhere;
  for (const auto& [number, roles] : layers) {
    numbers.insert(number);
    anywhere.insert(roles.begin(), roles.end());
  }
  const std::vector<Range> gaps = gaps_in(numbers, count);
  for (const Range gap : gaps) {
    findings.error("missing-tensor", fmt::format("blk.{}", gap.first),
                   fmt::format("{}, but block_count is {}.", absent_runs("layer", gaps), *stated),
                   "layers");
  }

  const Needs needs = needs_of_layers(first, anywhere);
  for (const auto& [number, roles] : layers) {
    if (number >= count) continue;
    for (const std::string_view role : unmet(needs, roles)) {
      findings.error("missing-tensor", fmt::format("blk.{}.{}", number, role),
                     "The layer needs it, and the file has no weights for it.", std::string(role));
    }
  }
  const auto lacks = [&](std::string_view name) {
    return has_plain_layers(first) &&
           std::ranges::none_of(parts.files(),
                                [&](const GgufFile* part) { return part->find(name) != nullptr; });
  };
  if (lacks("token_embd.weight"))
    findings.error("missing-tensor", "token_embd", "The file has no embedding.");
  if (anywhere.contains("attn_norm") && lacks("output_norm.weight"))
    findings.error("missing-tensor", "output_norm", "The file has no norm after its last layer.");
}

}  // namespace qc::audit
