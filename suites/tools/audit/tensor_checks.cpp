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

/// The same fault in the same tensor of many modules is one mistake of the tool that wrote them.
Finding fault_of(const Module& module, std::string_view check, std::string tensor,
                 std::string message) {
  return {.severity = check == "not-checked" ? Severity::kWarning : Severity::kError,
          .check = check,
          .module = module.name(),
          .message = std::move(message),
          .cause = std::move(tensor)};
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
        faults.push_back(fault("not-checked", spec.suffix, "Its " + describe(*tensor) + "."));
      } else if (tensor->header && (size_ || i == 0) && !fits(spec)) {
        faults.push_back(fault("misshapen-tensor", spec.suffix,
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

  Finding fault(std::string_view check, std::string_view suffix, std::string message) const {
    return fault_of(module_, check, scheme_.layout + " " + std::string(suffix), std::move(message));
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
      return fault("not-checked", spec.suffix,
                   fmt::format("It has no {}, but its {}, in a variant of {} that is not known.",
                               spec.suffix, describe(*other), scheme_.layout));
    }
    return fault("missing-tensor", spec.suffix,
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
          fault("misshapen-tensor", spec.suffix,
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
        "misshapen-tensor", "bits",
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

Faults faults_in_outline(const Module& module, const Outline& outline) {
  const StoredTensor* codes = module.stored.find("weight");
  if (codes == nullptr || module.stored.find("weight_scale") != nullptr) {
    return {fault_of(module, "not-checked", "weight",
                     fmt::format("It is in a variant of {} that is not known.", outline.id))};
  }
  const Shape shape = codes->header ? codes->header->shape : Shape{0, 0};
  if (shape.size() < 2) {
    return {fault_of(
        module, "misshapen-tensor", "weight",
        fmt::format("Its {}, but {} needs a matrix there.", describe(*codes), outline.id))};
  }
  for (const TensorSpec& spec :
       outline.tensors(outline.size_of(shape), {shape.begin(), shape.end() - 2})) {
    const StoredTensor* tensor = module.stored.find(spec.suffix);
    if (tensor == nullptr) tensor = renamed(module, spec.suffix);
    if (tensor == nullptr) {
      return {fault_of(module, "missing-tensor", spec.suffix,
                       fmt::format("It has no {}, but {} needs one.", spec.suffix, outline.id))};
    }
    if (!tensor->header) continue;
    if (!tensor->header->dtype)
      return {fault_of(module, "not-checked", spec.suffix, "Its " + describe(*tensor) + ".")};
    if (spec.admits(*tensor->header->dtype, tensor->header->shape)) continue;
    return {fault_of(
        module, "misshapen-tensor", spec.suffix,
        fmt::format("Its {}, but {} needs {}.", describe(*tensor), outline.id, describe(spec)))};
  }
  return {};
}

/// The module's faults, under the reading that fits best.
Faults faults_of(const Model& model, const Module& module) {
  std::optional<Faults> fewest;
  for (const Rule* rule : module.decision.rules) {
    if (rule->outline) return faults_in_outline(module, *rule->outline);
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

/// Keeps one fault of each check. Where the codes are wrong, each tensor beside them seems to be.
Faults one_of_each_check(Faults faults) {
  Faults joined;
  for (Finding& fault : faults) {
    const auto first = std::ranges::find(joined, fault.check, &Finding::check);
    if (first == joined.end()) {
      joined.push_back(std::move(fault));
    } else {
      first->message += " " + fault.message;
      first->cause += " " + fault.cause;
    }
  }
  return joined;
}

/// A tensor that looks like packed weights, and that no other check speaks of. Null if none does.
const StoredTensor* unexplained_codes(const Module& module) {
  const bool is_judged = module.storage == Storage::kPacked &&
                         (module.place.may_be_linear() || module.decision.excluded_by != nullptr);
  if (is_judged) return nullptr;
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
      Faults faults = faults_of(model, module);
      if (faults.empty()) check_size(model, module, findings);
      for (Finding& fault : one_of_each_check(std::move(faults))) {
        if (!model.overruled_settings.empty()) {
          fault.message += fmt::format(
              " {} states another method, which engines do not read beside the config's. If that "
              "is the right one, remove the quantization_config from the config.",
              model.overruled_settings);
        }
        findings.add(std::move(fault));
      }
    } else if (module.storage == Storage::kFloat) {
      check_size(model, module, findings);
    } else if (const StoredTensor* codes = unexplained_codes(module);
               codes != nullptr && model.selection.understood) {
      findings.add(
          fault_of(module, "not-checked", without_numbers(module.name()),
                   fmt::format("Its {}, which nothing in the config explains.", describe(*codes))));
    }
  }
}

}  // namespace qc::audit
