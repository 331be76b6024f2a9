#include <algorithm>
#include <array>
#include <bit>

#include <fmt/core.h>

#include "suites/tools/audit/checks.hpp"

namespace qc::audit {
namespace {

using Faults = std::vector<Finding>;

/// Some publishers keep a method's name and rename its scales, and engines carry code for each.
const StoredTensor* renamed(const Module& module, const std::string& suffix) {
  constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"weight_scale", "weight_scale_inv"},
      {"weight_scale", "scale"},
      {"weight_scale_inv", "scale"},
      {"input_scale", "activation_scale"},
      {"input_scale", "act_scale"},
      {"weight", "compressed"},
      {"weight_packed", "compressed"},
  });
  for (const auto& [usual, other] : kOtherNames) {
    const StoredTensor* found = usual == suffix ? module.stored.find(other) : nullptr;
    if (found != nullptr) return found;
  }
  return nullptr;
}

/// Compares a module with one reading of it.
class Reading {
 public:
  Reading(const Model& model, const Module& module, const Scheme& scheme, bool transposed)
      : model_(model),
        module_(module),
        scheme_(scheme),
        decoder_(decoder_of(scheme.layout)),
        slice_(module, scheme, transposed),
        size_(slice_.size()) {
    if (is_flat()) measure_as_one_row();
  }

  bool stacked() const { return slice_.experts() > 0; }

  Faults faults() const {
    Faults faults;
    const std::vector<TensorSpec> specs = decoder_.tensors(scheme_, size_.value_or(MatrixSize{}));
    for (std::size_t i = 0; i < specs.size(); ++i) {
      const TensorSpec& spec = specs[i];
      const StoredTensor* tensor = module_.stored.find(spec.suffix);
      if (tensor == nullptr) {
        if (spec.required) faults.push_back(missing(spec));
      } else if (tensor->header && !tensor->header->dtype) {
        faults.push_back(
            fault("not-checked", "Its " + describe(*tensor) + ".", Severity::kWarning));
      } else if (tensor->header && (size_ || i == 0) && !fits(spec)) {
        faults.push_back(fault("misshapen-tensor",
                               fmt::format("Its {}, but {}", describe(*tensor), needs(spec))));
      }
      // The other tensors are measured by the codes.
      if (i == 0 && !faults.empty()) return faults;
    }
    if (size_ && scheme_.weights.symmetric) add_unread_zero_points(specs, faults);
    if (size_ && faults.empty() && !is_flat()) add_wrong_packing(faults);
    return faults;
  }

 private:
  /// The headers tell how many weights and groups there are, and not where a row ends.
  bool is_flat() const { return decoder_.stored_group_size != nullptr; }

  void measure_as_one_row() {
    const std::vector<TensorSpec> specs = decoder_.tensors(scheme_, {});
    const auto count_of = [&](const TensorSpec& spec) {
      const Shape shape = slice_.shape_of(spec.suffix).value_or(Shape{});
      return shape.empty() ? 0 : shape.front();
    };
    const Index weights = count_of(specs[0]) * 8 / scheme_.weights.bits;
    if (weights == 0) return;
    size_ = MatrixSize{1, weights};
    if (const Index groups = count_of(specs[1]); groups > 0) {
      scheme_.weights.group_size =
          static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(ceil_div(weights, groups))));
    }
  }

  Finding fault(std::string_view check, std::string message,
                Severity severity = Severity::kError) const {
    return {severity, check, module_.name(), std::move(message)};
  }

  bool fits(const TensorSpec& spec) const {
    const std::optional<Shape> shape = slice_.shape_of(spec.suffix);
    const std::optional<DType> dtype =
        shape ? module_.stored.find(spec.suffix)->header->dtype : std::nullopt;
    if (!size_ || !dtype) return false;
    // Writers store a scalar with any number of dimensions, and gate and up may each have one.
    const bool is_scalar = !spec.shapes.empty() && spec.shapes.front().empty();
    const bool as_scalar =
        is_scalar && (element_count(*shape) == 1 || element_count(*shape) == module_.place.parts);
    return spec.admits(*dtype, as_scalar ? Shape() : *shape);
  }

  std::string needs(const TensorSpec& spec) const {
    if (!size_) return fmt::format("{} needs a matrix there.", scheme_.layout);
    if (is_flat())
      return fmt::format("{} needs {} for {} weights.", scheme_.layout, describe(spec),
                         size_->cols);
    std::string text = fmt::format(
        "{}{} needs {} for {} outputs and {} inputs{}.", scheme_.layout,
        scheme_.weights.group_size > 0 ? fmt::format(" in groups of {}", scheme_.weights.group_size)
                                       : "",
        describe(spec), size_->rows, size_->cols,
        stacked() ? fmt::format(", for each of {} experts", slice_.experts()) : "");
    const std::optional<MatrixSize> share = model_.share_of(module_, *size_);
    if (!share || model_.pieces_of(module_) == 1) return text;
    for (const TensorSpec& part : decoder_.tensors(scheme_, *share)) {
      if (part.suffix != spec.suffix) continue;
      text += fmt::format(" {} a rank expects {}.", model_.describe_share(module_), describe(part));
    }
    return text;
  }

  Finding missing(const TensorSpec& spec) const {
    if (const StoredTensor* other = renamed(module_, spec.suffix)) {
      return fault("not-checked",
                   fmt::format("It has no {}, but its {}, in a variant of {} that is not known.",
                               spec.suffix, describe(*other), scheme_.layout),
                   Severity::kWarning);
    }
    return fault("missing-tensor",
                 fmt::format("It has no {}, but {}", spec.suffix,
                             size_ ? needs(spec) : scheme_.layout + " needs one."));
  }

  /// Such a module loads, and then computes with the wrong zero points.
  void add_unread_zero_points(const std::vector<TensorSpec>& specs, Faults& faults) const {
    if (module_.stored.tensors.size() <= 2) return;
    Scheme asymmetric = scheme_;
    asymmetric.weights.symmetric = false;
    for (const TensorSpec& spec : decoder_.tensors(asymmetric, *size_)) {
      if (std::ranges::count(specs, spec.suffix, &TensorSpec::suffix) != 0 || !fits(spec)) continue;
      faults.push_back(
          fault("misshapen-tensor",
                fmt::format("Its {}, but the config says symmetric, so it is not read.",
                            describe(*module_.stored.find(spec.suffix)))));
    }
  }

  /// With one scale for each row, the tensors agree with each other at any number of bits.
  void add_wrong_packing(Faults& faults) const {
    const Place& place = module_.place;
    const Index hidden = model_.architecture.hidden();
    const bool reads_hidden = place.role == Role::kProjection && place.split != Split::kInputs &&
                              place.region == Region::kText && !stacked();
    if (!model_.architecture.has_usual_layers() || !reads_hidden || hidden == 0) return;
    if (size_->cols != 2 * hidden && 2 * size_->cols != hidden) return;
    faults.push_back(fault(
        "misshapen-tensor",
        fmt::format("Its {}, which at the config's {} bits is {} inputs, but hidden_size is {}.",
                    describe(*module_.weights()), scheme_.weights.bits, size_->cols, hidden)));
  }

  const Model& model_;
  const Module& module_;
  Scheme scheme_;
  const Decoder& decoder_;
  Slice slice_;
  std::optional<MatrixSize> size_;
};

/// Two E2M1 values to a byte, and a scale for each 32 of a row.
Faults faults_of_fp4_expert(const Module& module) {
  constexpr Index kBytesPerScale = 16;
  const auto fault = [&](std::string_view check, std::string message) {
    const Severity severity = check == "not-checked" ? Severity::kWarning : Severity::kError;
    return Faults{{severity, check, module.name(), std::move(message)}};
  };
  const StoredTensor* codes = module.stored.find("weight");
  const StoredTensor* scales = module.stored.find("weight_scale_inv");
  if (scales == nullptr) scales = renamed(module, "weight_scale_inv");
  if (codes == nullptr || module.stored.find("weight_scale") != nullptr)
    return fault("not-checked", "It is in a variant of expert_dtype fp4 that is not known.");
  if (scales == nullptr)
    return fault("missing-tensor", "It has no weight_scale_inv, but expert_dtype fp4 needs one.");
  if (!codes->header || !scales->header) return {};
  const std::optional<DType> dtype = codes->header->dtype;
  if (!dtype) return fault("not-checked", "Its " + describe(*codes) + ".");

  Shape shape = codes->header->shape;
  if ((dtype != DType::kI8 && dtype != DType::kU8) || shape.size() < 2) {
    return fault("misshapen-tensor",
                 "Its " + describe(*codes) + ", but expert_dtype fp4 needs a matrix of int8.");
  }
  shape.back() = ceil_div(shape.back(), kBytesPerScale);
  const TensorSpec spec{"", {DType::kF8E8M0, DType::kU8, DType::kF32}, {shape}};
  if (scales->header->dtype && spec.admits(*scales->header->dtype, scales->header->shape))
    return {};
  return fault("misshapen-tensor", fmt::format("Its {}, but expert_dtype fp4 needs {}.",
                                               describe(*scales), describe(spec)));
}

/// Those of the reading that fits best.
Faults faults_of(const Model& model, const Module& module) {
  std::optional<Faults> fewest;
  for (const Rule* rule : module.decision.rules) {
    if (rule->fp4_experts) return faults_of_fp4_expert(module);
    if (!rule->scheme) return {};
    for (const bool transposed : {false, true}) {
      const Reading reading(model, module, *rule->scheme, transposed);
      Faults faults = reading.faults();
      if (faults.empty()) return {};
      if (!fewest || faults.size() < fewest->size()) fewest = std::move(faults);
      if (!reading.stacked()) break;
    }
  }
  return fewest.value_or(Faults());
}

/// A tensor that looks like packed weights, and that no other check speaks of. Null if none does.
const StoredTensor* unexplained_codes(const Module& module) {
  const bool is_judged = module.storage == Storage::kPacked &&
                         (module.place.may_be_linear() || module.decision.excluded_by != nullptr);
  if (is_judged || module.storage == Storage::kFloat) return nullptr;
  const auto found = std::ranges::find_if(module.stored.tensors, [](const StoredTensor& tensor) {
    // Older models save their causal mask, in bytes, as "bias".
    if (!tensor.header || tensor.header->shape.size() < 2 || tensor.ending == ".bias") return false;
    const std::optional<DType> dtype = tensor.header->dtype;
    if (!dtype) return tensor.ending == ".weight";
    return is_float(*dtype) ? size_of(*dtype) == 1 : dtype != DType::kI64 && dtype != DType::kBool;
  });
  return found == module.stored.tensors.end() ? nullptr : &*found;
}

}  // namespace

void check_tensors(const Model& model, Findings& findings) {
  for (const Module& module : model.modules) {
    if (module.has_lost_its_codes() ||
        (module.storage == Storage::kPacked && module.place.role != Role::kOther &&
         module.decision.quantizes())) {
      for (Finding& fault : faults_of(model, module)) findings.add(std::move(fault));
    } else if (const StoredTensor* codes = unexplained_codes(module);
               codes != nullptr && model.selection.understood) {
      findings.warn("not-checked", module.name(),
                    fmt::format("Its {}, which nothing in the config explains.", describe(*codes)));
    }
  }
}

}  // namespace qc::audit
