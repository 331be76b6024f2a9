#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "references/model/gguf_experts.hpp"
#include "suites/tools/audit/checks.hpp"
#include "suites/tools/audit/gguf_model.hpp"

namespace qc::audit {
namespace {

struct Projection {
  std::string_view role;
  /// Whether it writes the hidden state. Ranks then split its inputs, and otherwise its outputs.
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

/// What the ranks must share, and the findings for what they cannot.
class Splits {
 public:
  explicit Splits(Ranks ranks) : ranks_(ranks) {}

  void add(const GgufTensor& tensor) {
    using enum RankNeed::Over;
    const auto projection =
        std::ranges::find(kProjections, GgufName(tensor.name).role, &Projection::role);
    if (projection == kProjections.end() || tensor.shape.size() < 2 || tensor.type == nullptr)
      return;
    const bool stacked = tensor.shape.size() == 3;
    if (stacked && projection->closes) {
      require({kExpertRanks, tensor.shape[0]}, tensor,
              fmt::format("At --ep {0} the {1} experts do not divide among {0} ranks.", ranks_.ep,
                          tensor.shape[0]));
    }
    const RankNeed need{stacked ? kRanksOfAnExpert : kTensorRanks,
                        tensor.shape[tensor.shape.size() - (projection->closes ? 1 : 2)],
                        projection->closes ? tensor.type->values : 1};
    require(need, tensor,
            fmt::format("At --tp {} its {} {} do not make {} equal parts{}.", ranks_.tp, need.size,
                        projection->closes ? "inputs" : "outputs", need.pieces(ranks_),
                        need.unit == 1 ? ""
                                       : fmt::format(" of whole {} blocks of {}", tensor.type->id,
                                                     need.unit)));
  }

  void report(Findings& findings) const {
    if (ranks_.tp > 1 && needs_.empty())
      findings.not_checked("No projections were found for --tp to split.");
    const std::string advice = unmet_.empty() ? "" : fitting_ranks(needs_, ranks_);
    for (const auto& [module, message] : unmet_)
      findings.error("split", module, fmt::format("{} {}", message, advice), message);
  }

 private:
  void require(const RankNeed& need, const GgufTensor& tensor, std::string message) {
    needs_.insert(need);
    if (!need.is_met(ranks_)) unmet_.emplace_back(gguf_module_of(tensor.name), std::move(message));
  }

  Ranks ranks_;
  std::set<RankNeed> needs_;
  /// Each module, and why.
  std::vector<std::pair<std::string, std::string>> unmet_;
};

void check_experts(const GgufExperts& experts, std::optional<Index> count, Findings& findings) {
  const bool down_is_stack = experts.down && experts.down->shape.size() == 3;
  for (const GgufTensor* tensor : {experts.gate, experts.up, experts.gate_up, experts.down}) {
    if (tensor == nullptr) continue;
    const auto misshapen = [&](const std::string& reason) {
      findings.error("misshapen-tensor", gguf_module_of(tensor->name),
                     fmt::format("It is {}, {}.", to_string(tensor->shape), reason), reason);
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
  const std::optional<Index> layers = file.model_integer("block_count");
  const auto beyond = std::ranges::find_if(file.tensors(), [&](const GgufTensor& tensor) {
    return layers && GgufName(tensor.name).layer >= layers;
  });
  if (beyond != file.tensors().end()) {
    findings.warn("metadata", gguf_module_of(beyond->name),
                  fmt::format("It lies past the last layer: block_count is {}.", *layers));
  }
}

/// Checks the files of a split model. False unless they are all there, and of one model.
bool check_parts(const GgufParts& parts, Findings& findings) {
  if (parts.is_renamed()) {
    findings.not_checked(
        fmt::format("This is one of {} files, and its name does not tell which the others are.",
                    parts.count()));
    return false;
  }
  if (!parts.absent().empty()) {
    findings.error("missing-file", "",
                   fmt::format("The model is split over {} files, and lacks {}.", parts.count(),
                               some_of(parts.absent())));
    return false;
  }
  Index tensors = 0;
  for (Index number = 0; const GgufFile* part : parts.files()) {
    tensors += std::ssize(part->tensors());
    const Index own = part->integer("split.no").value_or(number);
    if (parts.count() == 1 || own == number++) continue;
    findings.error(
        "missing-file", "",
        fmt::format("{} is a copy of another part: its split.no is {}, and should be {}.",
                    part->path().filename().string(), own, number - 1));
    return false;
  }
  const Index stated = parts.files().front()->integer("split.tensors.count").value_or(tensors);
  if (parts.count() > 1 && stated != tensors) {
    findings.error(
        "metadata", "",
        fmt::format("The parts hold {} tensors, but split.tensors.count is {}. They may be "
                    "of different uploads.",
                    tensors, stated));
  }
  return true;
}

}  // namespace

std::string gguf_module_of(std::string_view tensor) {
  if (tensor.ends_with(kGgufWeightSuffix)) tensor.remove_suffix(kGgufWeightSuffix.size());
  return std::string(tensor);
}

ModuleCounts check_gguf(const GgufFile& file, Ranks ranks, Findings& findings) {
  const GgufParts parts(file);
  if (check_parts(parts, findings)) check_gguf_layers(parts, findings);
  const GgufFile& first = *parts.files().front();
  if (first.integer("split.no").value_or(0) == 0) check_metadata(first, findings);

  ModuleCounts counts;
  Splits splits(ranks);
  bool has_experts = false;
  for (const Index layer : GgufExperts::layers_in(parts)) {
    check_experts(GgufExperts(parts, layer), first.model_integer("expert_count"), findings);
    has_experts = true;
  }
  for (const GgufFile* part : parts.files()) {
    for (const GgufTensor& tensor : part->tensors()) {
      check_type(tensor, findings);
      check_gguf_size(first, tensor, findings);
      splits.add(tensor);
      if (tensor.type != nullptr && tensor.name.ends_with(kGgufWeightSuffix))
        ++(tensor.type->quantized() ? counts.quantized : counts.floats);
    }
  }
  splits.report(findings);
  if (ranks.ep > 1 && !has_experts)
    findings.not_checked("No experts were found for --ep to share out.");
  return counts;
}

}  // namespace qc::audit
