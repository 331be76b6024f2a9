#include <algorithm>

#include "references/base/files.hpp"
#include "references/base/parallel.hpp"
#include "references/base/text.hpp"
#include "references/formats/gguf_parts.hpp"
#include "references/formats/layouts/ggml_scales.hpp"
#include "references/model/gguf_experts.hpp"
#include "suites/tools/audit/values/faults.hpp"
#include "suites/tools/audit/values/value_checks.hpp"

namespace qc::audit {
namespace {

constexpr Index kTensorsPerTask = 4;

struct TensorInFile {
  const GgufFile* file;
  const GgufTensor* tensor;
};

/// Calls `visit` with each piece of whole blocks. They are read, since mapped pages would stay in
/// memory.
template <class Visit>
void read_blocks(const InputFile& file, const GgufTensor& tensor, Range part, const Visit& visit) {
  const Index step = kPieceBytes / tensor.type->bytes * tensor.type->bytes;
  for (Index first = part.first; first < part.end(); first += step) {
    const std::string piece =
        file.read({tensor.position + first, std::min(step, part.end() - first)});
    visit(std::as_bytes(std::span(piece)));
  }
}

DType plain_type_of(const BlockType& type) {
  if (type.id == "f16") return DType::kF16;
  if (type.id == "bf16") return DType::kBF16;
  if (type.id == "f32") return DType::kF32;
  return type.id == "f64" ? DType::kF64 : DType::kU8;
}

/// Tallies the values of a plain tensor, or the scales of a quantized one.
TalliedTensor tally_of(const TensorInFile& source, ReadProgress& progress) {
  const GgufTensor& tensor = *source.tensor;
  const BlockType& type = *tensor.type;
  const std::string_view suffix = last_segment(tensor.name);
  TalliedTensor result{type.quantized() ? "block scale" : std::string(suffix), tensor.shape};
  result.shape.back() /= type.values;
  const bool is_of_experts = tensor.name.find("exps.") != std::string::npos;
  result.stacked = is_of_experts && (suffix != "weight" || tensor.shape.size() == 3) &&
                   result.shape.front() <= kMostExperts;
  result.tallies.resize(result.stacked ? result.shape.front() : 1);
  if (type.quantized()) result.values_per_position = scales_of(type).count;

  const DType dtype = type.quantized() ? scales_of(type).dtype : plain_type_of(type);
  const Index each = tensor.stored.size() / std::ssize(result.tallies);
  const InputFile file(source.file->path());
  std::vector<std::byte> scales;
  for (Index expert = 0; Tally& tally : result.tallies) {
    read_blocks(file, tensor, {each * expert++, each}, [&](std::span<const std::byte> piece) {
      if (type.quantized()) gather_scales(type, piece, scales);
      result.zero_run.add(std::ssize(piece),
                          tally.add(dtype, type.quantized() ? std::span(scales) : piece));
      progress.advance(std::ssize(piece));
    });
  }
  return result;
}

/// Whether it is a projection of attention or of a feed-forward block, experts included.
bool is_projection(std::string_view role) {
  if (role.ends_with("_exps")) role.remove_suffix(std::string_view("_exps").size());
  if (role.ends_with("_shexp")) role.remove_suffix(std::string_view("_shexp").size());
  return lists(
      "attn_q attn_k attn_v attn_qkv attn_output attn_q_a attn_q_b attn_kv_a_mqa attn_kv_b "
      "attn_k_b attn_v_b ffn_gate ffn_up ffn_gate_up ffn_down",
      role);
}

void check_matrix(const GgufName& name, const TalliedTensor& tensor, Faults& faults) {
  const bool is_needed = is_projection(name.role) || lists("token_embd output", name.role);
  if (tensor.any(&Tally::all_zero) && (is_needed || name.role == "ffn_gate_inp")) {
    const bool closes = lists("attn_output ffn_down", name.role);
    faults.add(zero_weights(tensor.in_experts(&Tally::all_zero),
                            is_needed ? Severity::kError : Severity::kWarning,
                            closes ? name.layer : std::nullopt));
  }
  if (!faults.all().empty()) return;
  faults.add(huge_value_in(tensor));
  if (is_projection(name.role)) faults.add(hole_in(tensor));
}

Faults faults_of(const TensorInFile& source, ReadProgress& progress) {
  const GgufTensor& tensor = *source.tensor;
  const std::string_view suffix = last_segment(tensor.name);
  const std::string module = tensor.name.substr(0, tensor.name.rfind('.'));
  const bool has_suffix = lists("weight bias scale input_scale", suffix);
  const GgufName name(has_suffix ? module : tensor.name);
  Faults faults(has_suffix ? module : tensor.name);
  const TalliedTensor tallied = tally_of(source, progress);

  // Bounds are infinite where there is none, and minus infinity rules out an expert or a sink.
  const bool is_bound = suffix.ends_with("_min") || suffix.ends_with("_max");
  const bool biases_logits = lists("exp_probs_b attn_sinks", name.role) ||
                             (suffix == "bias" && lists("ffn_gate_inp output", name.role));
  faults.add(non_finite_in(tallied, is_bound        ? Infinities::kBoth
                                    : biases_logits ? Infinities::kNegative
                                                    : Infinities::kNone));
  if (suffix == "weight" && tensor.shape.size() > 1) {
    check_matrix(name, tallied, faults);
  } else if (suffix.ends_with("scale") && is_projection(name.role) && faults.all().empty()) {
    // Some architectures learn a scale for each expert, which may have either sign.
    const bool is_learned =
        suffix == "scale" && tallied.any([](const Tally& tally) { return tally.has_negatives; });
    if (!is_learned) faults.add(unusable_scale_in(tallied));
  }
  return faults;
}

}  // namespace

void check_gguf_values(const GgufFile& file, ReadProgress& progress, Findings& findings) {
  const GgufParts parts(file);
  std::vector<TensorInFile> tensors;
  for (const GgufFile* part : parts.files()) {
    for (const GgufTensor& tensor : part->tensors()) {
      if (tensor.stored.size() == 0) continue;
      tensors.push_back({part, &tensor});
      progress.expect(tensor.stored.size());
    }
  }

  std::vector<Faults> faults(tensors.size());
  const WorkGrid work{
      .cols = std::ssize(tensors), .cost = progress.total(), .widest = kTensorsPerTask};
  in_parallel(work, [&](Index, Range some) {
    for (Index i = some.first; i < some.end(); ++i) faults[i] = faults_of(tensors[i], progress);
  });
  report(faults, findings);
}

}  // namespace qc::audit
