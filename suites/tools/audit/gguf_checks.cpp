#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include <fmt/core.h>

#include "references/base/limits.hpp"
#include "references/model/gguf_experts.hpp"
#include "suites/tools/audit/checks.hpp"
#include "suites/tools/audit/needs.hpp"

namespace qc::audit {
namespace {

constexpr std::string_view kWeightSuffix = ".weight";

struct Projection {
  std::string_view role;
  /// It writes the hidden state, and ranks split its inputs. Otherwise the other way round.
  bool closes;
};

constexpr auto kProjections = std::to_array<Projection>({
    {"attn_q.weight", false},
    {"attn_qkv.weight", false},
    {"attn_output.weight", true},
    {"ffn_gate.weight", false},
    {"ffn_up.weight", false},
    {"ffn_down.weight", true},
    {"ffn_gate_shexp.weight", false},
    {"ffn_up_shexp.weight", false},
    {"ffn_down_shexp.weight", true},
    {"ffn_gate_exps.weight", false},
    {"ffn_up_exps.weight", false},
    {"ffn_gate_up_exps.weight", false},
    {"ffn_down_exps.weight", true},
});

std::string module_of(std::string_view tensor) {
  if (tensor.ends_with(kWeightSuffix)) tensor.remove_suffix(kWeightSuffix.size());
  return std::string(tensor);
}

void check_type(const GgufTensor& tensor, Findings& findings) {
  if (tensor.type == nullptr) {
    findings.warn("not-checked", module_of(tensor.name),
                  "Its type is newer than this release, so its size is not known.");
  } else if (tensor.type->id == "q8_1" || tensor.type->id == "q8_k") {
    findings.error(
        "misshapen-tensor", module_of(tensor.name),
        fmt::format("It is {}, which ggml has for activations, and multiplies by nothing.",
                    tensor.type->id));
  }
}

/// False if it is no projection whose split is known.
bool check_split(const GgufTensor& tensor, Ranks ranks, Findings& findings) {
  const auto projection =
      std::ranges::find(kProjections, GgufName(tensor.name).role, &Projection::role);
  if (projection == kProjections.end() || tensor.shape.size() < 2 || tensor.type == nullptr)
    return false;
  const bool stacked = tensor.shape.size() == 3;
  if (stacked && projection->closes && tensor.shape[0] % ranks.ep != 0) {
    findings.error("split", module_of(tensor.name),
                   fmt::format("At --ep {0} the {1} experts do not divide among {0} ranks.",
                               ranks.ep, tensor.shape[0]));
  }
  const Index pieces = stacked ? std::max<Index>(1, ranks.tp / ranks.ep) : ranks.tp;
  const Index size = tensor.shape[tensor.shape.size() - (projection->closes ? 1 : 2)];
  const Index unit = projection->closes ? tensor.type->values : 1;
  if (size % (pieces * unit) == 0) return true;
  findings.error(
      "split", module_of(tensor.name),
      fmt::format(
          "At --tp {} its {} {} do not make {} equal parts{}.", ranks.tp, size,
          projection->closes ? "inputs" : "outputs", pieces,
          unit == 1 ? "" : fmt::format(" of whole {} blocks of {}", tensor.type->id, unit)));
  return true;
}

void check_experts(const GgufExperts& experts, std::optional<Index> count, Findings& findings) {
  const bool down_is_stack = experts.down && experts.down->shape.size() == 3;
  for (const GgufTensor* tensor : {experts.gate, experts.up, experts.gate_up, experts.down}) {
    if (tensor == nullptr) continue;
    const auto misshapen = [&](const std::string& reason) {
      findings.error("misshapen-tensor", module_of(tensor->name),
                     fmt::format("It is {}, {}.", to_string(tensor->shape), reason));
    };
    // ggml drops an outer dimension of 1 as it writes.
    const Index stacked = tensor->shape.size() == 3 ? tensor->shape[0] : 1;
    if (stacked != count.value_or(stacked)) {
      misshapen(fmt::format("but expert_count is {}", *count));
    } else if (down_is_stack && tensor != experts.down &&
               experts.down->shape[0] == count.value_or(experts.down->shape[0]) &&
               tensor->shape != experts.shape_beside_down(*tensor)) {
      misshapen("but the down projection calls for " +
                to_string(experts.shape_beside_down(*tensor)));
    }
  }
}

void check_metadata(const GgufFile& file, Findings& findings) {
  if (!file.text("general.architecture")) {
    findings.error("metadata", "", "There is no general.architecture, which every engine reads.");
    return;
  }
  const std::optional<Index> hidden = file.model_integer("embedding_length");
  const GgufTensor* embedding = file.find("token_embd.weight");
  if (hidden && embedding && embedding->shape.back() != *hidden) {
    findings.error(
        "misshapen-tensor", module_of(embedding->name),
        fmt::format("It is {}, but embedding_length is {}.", to_string(embedding->shape), *hidden));
  }
  const std::optional<Index> layers = file.model_integer("block_count");
  const auto beyond = std::ranges::find_if(file.tensors(), [&](const GgufTensor& tensor) {
    return layers && GgufName(tensor.name).layer >= layers;
  });
  if (beyond != file.tensors().end()) {
    findings.warn("metadata", module_of(beyond->name),
                  fmt::format("It lies past the last layer: block_count is {}.", *layers));
  }
}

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

/// What it needs as well if feed-forward blocks have a gate.
const Needs& gguf_gate_needs() {
  static const Needs needs{{{"ffn_up"}, {"ffn_gate"}},
                           {{"ffn_up_exps"}, {"ffn_gate_exps"}},
                           {{"ffn_up_shexp"}, {"ffn_gate_shexp"}}};
  return needs;
}

/// And if every layer has attention and a feed-forward block.
const Needs& gguf_plain_needs() {
  static const Needs needs{{{}, {"attn_q", "attn_qkv", "attn_q_b"}},
                           {{}, {"attn_k", "attn_qkv", "attn_kv_a_mqa"}},
                           {{}, {"attn_v", "attn_qkv", "attn_kv_a_mqa"}},
                           {{}, {"attn_output"}},
                           {{}, {"ffn_down", "ffn_down_exps", "ffn_gate_inp"}}};
  return needs;
}

/// The architectures that have both kinds of needs.
bool is_plain(std::string_view architecture) {
  static const Names plain{
      "llama",   "llama4",    "qwen2",   "qwen3",     "qwen2moe", "qwen3moe",   "qwen2vl",
      "qwen3vl", "gemma",     "gemma2",  "gemma3",    "granite",  "olmo2",      "olmoe",
      "gpt-oss", "deepseek2", "glm4moe", "command-r", "mistral3", "minimax-m2", "qwen3vlmoe"};
  return plain.contains(architecture);
}

/// For each layer, the roles of its weights, such as "attn_q".
using GgufLayers = std::map<Index, Names>;

GgufLayers layers_of(const std::vector<const GgufFile*>& parts) {
  GgufLayers layers;
  for (const GgufFile* part : parts) {
    for (const GgufTensor& tensor : part->tensors()) {
      const GgufName name(tensor.name);
      if (!name.layer || !name.role.ends_with(kWeightSuffix)) continue;
      std::string_view role =
          std::string_view(tensor.name).substr(tensor.name.size() - name.role.size());
      role.remove_suffix(kWeightSuffix.size());
      layers[*name.layer].insert(role);
    }
  }
  return layers;
}

void check_layers(const std::vector<const GgufFile*>& parts, Findings& findings) {
  const GgufFile& first = *parts.front();
  const GgufLayers layers = layers_of(parts);
  const std::optional<Index> stated = first.model_integer("block_count");
  const std::string architecture = first.text("general.architecture").value_or("");
  // Deci's models leave out blocks, and whole layers.
  if (!stated || *stated < 1 || architecture == "deci" ||
      (layers.empty() && !is_plain(architecture))) {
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
  for (const Range gap : gaps_in(numbers, count)) {
    findings.error("missing-tensor", fmt::format("blk.{}", gap.first),
                   fmt::format("{}, but block_count is {}.", absent_run("layer", gap), *stated));
  }

  Needs needs = gguf_layer_needs();
  for (const Need& need : gguf_gate_needs()) {
    if (is_plain(architecture) || anywhere.contains(need.one_of.front())) needs.push_back(need);
  }
  if (is_plain(architecture)) std::ranges::copy(gguf_plain_needs(), std::back_inserter(needs));
  for (const auto& [number, roles] : layers) {
    if (number >= count) continue;
    for (const std::string_view role : unmet(needs, roles)) {
      findings.error("missing-tensor", fmt::format("blk.{}.{}", number, role),
                     "The layer needs it, and the file has no weights for it.");
    }
  }
  const auto embeds = [](const GgufFile* part) {
    return part->find("token_embd.weight") != nullptr;
  };
  if (is_plain(architecture) && std::ranges::none_of(parts, embeds))
    findings.error("missing-tensor", "token_embd", "The file has no embedding.");
}

/// All the parts of a split model, in order, or nothing if some cannot be had. `others` owns them.
std::vector<const GgufFile*> parts_of(const GgufFile& file, std::deque<GgufFile>& others,
                                      Findings& findings) {
  const Index count = file.integer("split.count").value_or(1);
  if (count <= 1) return {&file};
  const Index own = file.integer("split.no").value_or(0);
  const auto ending = [&](Index part) {
    return fmt::format("-{:05}-of-{:05}.gguf", part + 1, count);
  };
  const std::string path = file.path();
  if (count > limits::kShards || own < 0 || own >= count || !path.ends_with(ending(own))) {
    findings.not_checked(fmt::format(
        "This is one of {} files, and its name does not tell which the others are.", count));
    return {};
  }
  std::vector<const GgufFile*> parts;
  std::vector<std::string> absent;
  for (Index part = 0; part < count; ++part) {
    const std::filesystem::path name =
        path.substr(0, path.size() - ending(own).size()) + ending(part);
    if (std::filesystem::exists(name)) {
      parts.push_back(part == own ? &file : &others.emplace_back(name));
    } else {
      absent.push_back(name.filename());
    }
  }
  if (absent.empty()) return parts;
  findings.error(
      "missing-file", "",
      fmt::format("The model is split over {} files, and lacks {}.", count, some_of(absent)));
  return {};
}

}  // namespace

ModuleCounts check_gguf(const GgufFile& file, Ranks ranks, Findings& findings) {
  std::deque<GgufFile> others;
  std::vector<const GgufFile*> parts = parts_of(file, others, findings);
  if (parts.empty()) {
    parts = {&file};
  } else {
    check_layers(parts, findings);
  }
  // Only the first file of a split model has its metadata.
  const GgufFile& first = *parts.front();
  if (first.integer("split.no").value_or(0) == 0) check_metadata(first, findings);

  ModuleCounts counts;
  bool split_any = false;
  bool has_experts = false;
  for (const GgufFile* part : parts) {
    for (const Index layer : GgufExperts::layers_in(*part)) {
      check_experts(GgufExperts(*part, layer), first.model_integer("expert_count"), findings);
      has_experts = true;
    }
    for (const GgufTensor& tensor : part->tensors()) {
      check_type(tensor, findings);
      split_any = check_split(tensor, ranks, findings) || split_any;
      if (tensor.type != nullptr && tensor.name.ends_with(kWeightSuffix))
        ++(tensor.type->quantized() ? counts.quantized : counts.floats);
    }
  }
  if (ranks.tp > 1 && !split_any)
    findings.not_checked("No projections were found for --tp to split.");
  if (ranks.ep > 1 && !has_experts)
    findings.not_checked("No experts were found for --ep to share out.");
  return counts;
}

}  // namespace qc::audit
