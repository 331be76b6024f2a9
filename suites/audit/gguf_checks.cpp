#include "suites/audit/gguf_checks.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "references/formats/gguf/experts.hpp"

namespace qc::audit {
namespace {

constexpr std::string_view kWeightSuffix = ".weight";

struct Projection {
  std::string_view role;
  /// It writes the hidden state, and ranks split its inputs. Otherwise the other way round.
  bool closes;
};

constexpr auto kGgufProjections = std::to_array<Projection>({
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

std::string gguf_module_of(std::string_view tensor) {
  if (tensor.ends_with(kWeightSuffix)) tensor.remove_suffix(kWeightSuffix.size());
  return std::string(tensor);
}

void check_type(const GgufTensor& tensor, Findings& findings) {
  if (tensor.type == nullptr) {
    findings.warn("not-checked", gguf_module_of(tensor.name),
                  "Its type is newer than this release, so its size is not known.");
  } else if (tensor.type->id == "q8_1" || tensor.type->id == "q8_k") {
    findings.error(
        "misshapen-tensor", gguf_module_of(tensor.name),
        fmt::format("It is {}, which ggml has for activations, and multiplies by nothing.",
                    tensor.type->id));
  }
}

void check_split(const GgufTensor& tensor, Ranks ranks, Findings& findings) {
  const auto projection =
      std::ranges::find(kGgufProjections, GgufName(tensor.name).role, &Projection::role);
  if (projection == kGgufProjections.end() || tensor.shape.size() < 2 || tensor.type == nullptr)
    return;
  const bool stacked = tensor.shape.size() == 3;
  if (stacked && projection->closes && tensor.shape[0] % ranks.ep != 0) {
    findings.error("split", gguf_module_of(tensor.name),
                   fmt::format("At --ep {0} the {1} experts do not divide among {0} ranks.",
                               ranks.ep, tensor.shape[0]));
  }
  const Index pieces = stacked ? std::max<Index>(1, ranks.tp / ranks.ep) : ranks.tp;
  const Index size = tensor.shape[tensor.shape.size() - (projection->closes ? 1 : 2)];
  const Index unit = projection->closes ? tensor.type->values : 1;
  if (size % (pieces * unit) == 0) return;
  findings.error(
      "split", gguf_module_of(tensor.name),
      fmt::format(
          "At --tp {} its {} {} do not make {} equal parts{}.", ranks.tp, size,
          projection->closes ? "inputs" : "outputs", pieces,
          unit == 1 ? "" : fmt::format(" of whole {} blocks of {}", tensor.type->id, unit)));
}

void check_experts(const GgufFile& file, Index layer, bool whole_model, Findings& findings) {
  const GgufExperts experts(file, layer);
  const auto missing = [&](std::string_view projection) {
    findings.error("missing-tensor", gguf_module_of(GgufExperts::tensor_name(layer, projection)),
                   "The layer has other stacked experts, but not these.");
  };
  // Some architectures have no gate.
  if (whole_model && !experts.up && !experts.gate_up && (experts.gate || experts.down))
    missing("up");
  if (whole_model && !experts.down && (experts.gate || experts.up || experts.gate_up))
    missing("down");

  const std::optional<Index> count = file.model_integer("expert_count");
  const bool down_is_stack = experts.down && experts.down->shape.size() == 3;
  for (const GgufTensor* tensor : {experts.gate, experts.up, experts.gate_up, experts.down}) {
    if (tensor == nullptr) continue;
    const auto misshapen = [&](const std::string& reason) {
      findings.error("misshapen-tensor", gguf_module_of(tensor->name),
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
        "misshapen-tensor", gguf_module_of(embedding->name),
        fmt::format("It is {}, but embedding_length is {}.", to_string(embedding->shape), *hidden));
  }
  const std::optional<Index> layers = file.model_integer("block_count");
  const auto beyond = std::ranges::find_if(file.tensors(), [&](const GgufTensor& tensor) {
    return layers && GgufName(tensor.name).layer >= layers;
  });
  if (beyond != file.tensors().end()) {
    findings.warn("metadata", gguf_module_of(beyond->name),
                  fmt::format("It lies past the last layer: block_count is {}.", *layers));
  }
}

}  // namespace

ModuleCounts check_gguf(const GgufFile& file, Ranks ranks, Findings& findings) {
  const Index files = file.integer("split.count").value_or(1);
  if (files > 1)
    findings.not_checked(
        fmt::format("This is one of {} files, and the rest were not read.", files));
  // Only the first file of a split model has its metadata.
  if (file.integer("split.no").value_or(0) == 0) check_metadata(file, findings);
  for (const Index layer : GgufExperts::layers_in(file))
    check_experts(file, layer, files <= 1, findings);

  ModuleCounts counts;
  for (const GgufTensor& tensor : file.tensors()) {
    check_type(tensor, findings);
    check_split(tensor, ranks, findings);
    if (tensor.type != nullptr && tensor.name.ends_with(kWeightSuffix))
      ++(tensor.type->quantized() ? counts.quantized : counts.floats);
  }
  return counts;
}

}  // namespace qc::audit
