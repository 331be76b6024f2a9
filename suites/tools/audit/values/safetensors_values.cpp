#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "references/base/parallel.hpp"
#include "references/base/text.hpp"
#include "suites/tools/audit/values/module_rules.hpp"

namespace qc::audit {
namespace {

/// The modules that a thread takes at a time. It opens their files anew.
constexpr Index kModulesPerTask = 16;

/// Whether a word of the name, between dots and underscores, is one of `words`.
bool has_word(std::string name, std::string_view words) {
  std::ranges::replace(name, '.', '_');
  return std::ranges::any_of(split(name, '_'),
                             [&](std::string_view word) { return lists(words, word); });
}

/// Bounds are infinite where there is none. What is added to logits, or is a logarithm, is minus
/// infinity where it rules something out, as a causal mask or the bias of a pruned expert does.
Infinities infinities_allowed_in(const Module& module, const TensorData& tensor) {
  if (tensor.use != TensorUse::kOther) return Infinities::kNone;
  const std::string name = tensor.name == "weight" && module.stored.tensors.front().ending.empty()
                               ? module.name()
                               : tensor.name;
  if (has_word(name, "min max limit bound threshold")) return Infinities::kBoth;
  const bool biases_logits =
      has_word(name, "bias") &&
      (module.place.role == Role::kRouter || module.place.role == Role::kHead ||
       tensor.shape.size() > 2 || has_word(name, "correction expert attn attention"));
  return biases_logits || has_word(name, "mask masked sink sinks log") ? Infinities::kNegative
                                                                       : Infinities::kNone;
}

/// How bad it is if all of a module's weights are zero. Nothing where that is usual: adapters,
/// gates and some norms start at zero, and may stay there.
std::optional<Severity> severity_of_zeros(const ModuleData& data) {
  const Module& module = data.module;
  const Role role = module.place.role;
  const bool is_stack = data.weights()->stacked;
  if (has_word(lower_case(module.name()), "lora adapter") || (role == Role::kOther && !is_stack))
    return std::nullopt;
  const bool is_needed =
      role == Role::kProjection || role == Role::kHead || is_stack ||
      (role == Role::kEmbedding && has_word(module.name(), "tokens tok word wte")) ||
      (role != Role::kRouter && module.storage == Storage::kPacked);
  if (is_needed)
    return module.place.region == Region::kText ? Severity::kError : Severity::kWarning;
  if (role == Role::kLinear || role == Role::kRouter) return Severity::kWarning;
  return std::nullopt;
}

/// A few codes may be alike by chance.
bool is_one_byte(const Tally& tally) {
  constexpr Index kLeastBytes = 16;
  return tally.all_alike() && tally.count >= kLeastBytes;
}

/// Float zeros, or the code of zero throughout.
TalliedTensor::Test zeros_test_for(const TensorData& weights) {
  if (is_float(weights.dtype)) return &Tally::all_zero;
  return [](const Tally& tally) {
    // Zeros as two's complement or FP4, as NF4, and as the middle code of 8, 4 and 2 bits.
    constexpr std::array<double, 5> kZeroBytes{0x00, 0x77, 0x80, 0x88, 0xAA};
    return is_one_byte(tally) && std::ranges::count(kZeroBytes, tally.least) != 0;
  };
}

/// The fault of a module whose weights, or those of an expert, are all zero.
std::optional<Fault> fault_of_zeros(const ModuleData& data) {
  const std::optional<Severity> severity = severity_of_zeros(data);
  if (!severity) return std::nullopt;
  const TensorData& weights = *data.weights();
  const Place& place = data.module.place;
  const bool closes = place.split == Split::kInputs && !place.of_experts && !weights.stacked;
  return zero_weights(weights.in_experts(zeros_test_for(weights)), *severity,
                      closes ? layer_of(data.module.name()) : std::nullopt);
}

std::optional<Fault> unfilled_scales_in(const ModuleData& data) {
  const TensorData* scales = data.find(TensorUse::kScales);
  if (data.module.storage != Storage::kPacked || scales == nullptr || !is_float(scales->dtype) ||
      !scales->any(&Tally::all_zero)) {
    return std::nullopt;
  }
  return Fault{"scale", "unfilled",
               fmt::format("Its {} is zero throughout{}, though the codes are not, so every weight "
                           "is lost. It may never have been computed.",
                           scales->name, scales->in_experts(&Tally::all_zero))};
}

/// Checks the numbers themselves. False if they are too far gone for the other rules to say more.
bool check_numbers(const ModuleData& data, Faults& faults) {
  for (const TensorData& tensor : data.tensors) {
    // The words of a name are looked at only where that can matter.
    if (!non_finite_in(tensor)) continue;
    faults.add(non_finite_in(tensor, infinities_allowed_in(data.module, tensor)));
    if (!faults.all().empty()) break;
  }
  const TensorData* weights = data.weights();
  if (weights == nullptr) return faults.all().empty();
  const bool has_zeros = weights->any(zeros_test_for(*weights));
  faults.add(has_zeros ? fault_of_zeros(data) : unfilled_scales_in(data));
  if (has_zeros || !faults.all().empty()) return false;
  if (weights->shape.size() > 1 && std::isfinite(weights->greatest()) &&
      !has_word(data.module.name(), "mask")) {
    faults.add(huge_value_in(*weights));
  }
  if (data.module.place.role != Role::kProjection) return true;
  faults.add(hole_in(*weights));
  if (!is_float(weights->dtype) && weights->any(is_one_byte)) {
    faults.add(Fault{"zero-weights", "filler",
                     fmt::format("Its {} is one byte throughout{}, as no trained matrix is.",
                                 weights->name, weights->in_experts(is_one_byte)),
                     Severity::kWarning});
  }
  return true;
}

/// Tells `progress` how much there is to read, and `findings` what cannot be.
void plan(const Model& model, const WeightFiles& files, ReadProgress& progress,
          Findings& findings) {
  std::vector<std::string> unread;
  for (const Module& module : model.modules) {
    for (const StoredTensor& tensor : module.stored.tensors) {
      if (readable_file_of(module, tensor, files) != nullptr) {
        progress.expect(tensor.header->bytes.count);
      } else {
        unread.push_back(module.name() + tensor.ending);
      }
    }
  }
  if (unread.empty()) return;
  findings.note_limit(fmt::format(
      "The values of {} are not read, since the type is not known or the index leaves it out.",
      some_of(unread)));
}

}  // namespace

void check_values(const Model& model, const ModelConfig& config, ReadProgress& progress,
                  Findings& findings) {
  if (model.evidence != Evidence::kHeaders) return;
  const WeightFiles files(config.directory());
  // If one file is cut off after its header, all are, or the model would have been refused.
  if (read_safetensors_header(files.files().front()).data_absent) return;
  plan(model, files, progress, findings);

  const std::size_t count = model.modules.size();
  std::vector<Faults> faults(count);
  std::vector<std::optional<ZeroPointSample>> samples(count);
  std::vector<std::optional<double>> global_scales(count);
  const WorkGrid work{
      .cols = static_cast<Index>(count), .cost = progress.total(), .widest = kModulesPerTask};
  in_parallel(work, [&](Index, Range some) {
    ModuleReader reader(model, files, progress);
    for (Index i = some.first; i < some.end(); ++i) {
      const ModuleData data = reader.read(model.modules[i]);
      faults[i] = Faults(data.module.name());
      if (!check_numbers(data, faults[i])) continue;
      check_scales(data, config.quantization(), faults[i]);
      check_group_index(data, faults[i]);
      samples[i] = check_zero_points(data, faults[i]);
      global_scales[i] = global_scale_of(data);
    }
  });
  check_fused_scales(model, global_scales, faults);
  report(faults, findings);
  check_convention(model, samples, findings);
}

}  // namespace qc::audit
