// Causes that are found by running a failed case again, with one thing changed.
#include <algorithm>

#include <fmt/core.h>

#include "suites/harness/diagnosis/explanation.hpp"

namespace qc {
namespace {

using enum MistakeKind;

std::optional<Cause> strides(const Experiments& experiments) {
  const auto make_contiguous = [](Call& call) {
    for (Call::Argument& argument : call.arguments)
      argument.layout.strides = row_major_strides(argument.layout.shape);
  };
  if (!experiments.cured_by(experiments.params, make_contiguous)) return std::nullopt;
  if (experiments.first.far_offsets)
    return Cause{kOverflow,
                 "an offset wraps in 32 bits: the same values give the right result when their "
                 "rows lie close"};
  return Cause{
      kScaleLayout,
      "strides are ignored: the same values give the right result when every tensor is contiguous"};
}

std::optional<Cause> router_types(const Experiments& experiments) {
  for (const std::string name : {"topk_weights", "logits"}) {
    const auto widen = [&](Call& call) {
      for (Call::Argument& argument : call.arguments) {
        if (argument.name != name || !argument.contents) continue;
        argument.layout.dtype = DType::kF32;
        argument.contents = Tensor::from_grid(DType::kF32, argument.contents->to_grid());
      }
    };
    if (experiments.first.short_inputs.contains(name) &&
        experiments.cured_by(experiments.params, widen))
      return Cause{
          kRouting,
          fmt::format("the type of {} is misread: the same values as float32 give the right result",
                      name)};
  }
  return std::nullopt;
}

std::optional<Cause> poison(const Experiments& experiments) {
  if (!experiments.first.saw_poison) return std::nullopt;
  return Cause{kUninitialised,
               "the output has the NaN that fills unused memory: there is a read outside an input, "
               "or a sum into an output that was not cleared"};
}

std::optional<Cause> ranks(const Experiments& experiments) {
  const auto count = [&](std::string_view name) {
    return experiments.params.has(name) ? experiments.params.integer(name) : 1;
  };
  if (count("ep") > 1 && experiments.cured_by(experiments.with("ep", 1))) {
    if (experiments.first.has_nan())
      return Cause{kUninitialised,
                   "there are NaNs only when some experts are on other ranks, as when their slots "
                   "are read and never written"};
    return Cause{kSharding,
                 "experts are divided among ranks wrongly: on one rank the same layer is right"};
  }
  if (count("tp") == 1 || !experiments.cured_by(experiments.with("tp", 1))) return std::nullopt;
  // A fault at the size of one rank's share has nothing to do with ranks.
  if (experiments.params.has("intermediate") &&
      experiments
          .run(experiments.with("tp", 1).set("intermediate", count("intermediate") / count("tp")))
          .wrong)
    return std::nullopt;
  return Cause{kSharding,
               "a tensor is split among ranks wrongly: on one rank the same layer is right"};
}

std::optional<Cause> optional_terms(const Experiments& experiments) {
  const Params& params = experiments.params;
  if (params.has("bias") && params.flag("bias") &&
      experiments.cured_by(experiments.with("bias", false)))
    return Cause{kActivation, "the bias is added wrongly: without one the same case is right"};
  const std::string format = params.has("activations") ? params.text("activations") : "";
  if (format.ends_with("-asymmetric") &&
      experiments.cured_by(experiments.with("activations", format.substr(0, format.rfind('-')))))
    return Cause{kZeroPoint,
                 "the input's zero point is applied wrongly: without one the same case is right"};
  return std::nullopt;
}

std::optional<Cause> architecture(const Experiments& experiments) {
  for (const std::string& other : experiments.other_values("arch")) {
    if (experiments.cured_by(experiments.with("arch", other)))
      return Cause{kDispatch,
                   fmt::format("the path for {} is at fault: as {} the same case is right",
                               experiments.params.text("arch"), other)};
  }
  return std::nullopt;
}

/// Values that are far off overflow float16, or vanish in it, and then show nothing.
std::optional<Cause> wider_type(const Experiments& experiments) {
  const std::string wide(name_of(DType::kBF16));
  if (!experiments.first.wrong ||
      (experiments.first.wrong->finite() && !experiments.first.wrong->all_zero()) ||
      std::ranges::count(experiments.other_values("dtype"), wide) == 0 ||
      experiments.params.dtype() != DType::kF16)
    return std::nullopt;
  const Params widened = experiments.with("dtype", wide);
  const Observation seen = experiments.run(widened);
  if (seen.passed && !experiments.first.wrong->finite())
    return Cause{kOverflow,
                 "a value on the way overflows float16: in bfloat16 the same case is right"};
  if (!seen.wrong) return std::nullopt;
  const std::optional<Failure> failure = experiments.rerun(widened, {.explain = true}).failure;
  return failure ? failure->diagnosis.cause : std::nullopt;
}

std::optional<Cause> ragged_size(const Experiments& experiments) {
  constexpr Index kWholeTiles = 512;
  if (!experiments.first.has_nan()) return std::nullopt;
  for (const char* name : {"inputs", "hidden", "intermediate"}) {
    if (!experiments.params.has(name) || experiments.params.integer(name) % kWholeTiles == 0)
      continue;
    const Index whole = ceil_div(experiments.params.integer(name), kWholeTiles) * kWholeTiles;
    if (experiments.cured_by(experiments.with(name, whole)))
      return Cause{kUninitialised, fmt::format("the last tile of a row is read past its end: there "
                                               "are no NaNs when {} is a multiple of {}",
                                               name, kWholeTiles)};
  }
  return std::nullopt;
}

std::optional<Cause> block_type(const Experiments& experiments) {
  if (!experiments.first.wrong || !experiments.first.wrong->finite() ||
      !experiments.first.wrong->mostly_wrong())
    return std::nullopt;
  Index right = 0;
  for (const std::string& other : experiments.other_values("type")) {
    const Observation seen = experiments.run(experiments.with("type", other));
    if (seen.wrong) return std::nullopt;
    right += seen.passed ? 1 : 0;
  }
  if (right == 0) return std::nullopt;
  return Cause{
      kPackedLayout,
      fmt::format("blocks of {} are unpacked wrongly: with any other type the same case is right",
                  experiments.params.text("type"))};
}

std::optional<Cause> rounding(const Experiments& experiments) {
  if (!experiments.first.wrong || !experiments.first.wrong->looks_like_rounding())
    return std::nullopt;
  return Cause{kOverflow,
               "values are kept in a narrower type, or rounded more often, than is declared: the "
               "errors are small, widespread and of either sign"};
}

/// Zeros in a few outputs have many causes. In all of them, whatever the data, they have one,
/// unless it takes an unusual magnitude: then a value has more likely left its type's range.
std::optional<Cause> no_launch(const Experiments& experiments) {
  if (!experiments.first.wrong || !experiments.first.wrong->all_zero()) return std::nullopt;
  for (const std::string& name : experiments.params.names()) {
    if (name.ends_with("_exponent") && experiments.params.integer(name) != 0) return std::nullopt;
  }
  return Cause{kDispatch, "nothing was computed; every element is zero"};
}

std::vector<Experiment> in_order() {
  return {strides,    router_types, poison,     ranks,     optional_terms, architecture,
          wider_type, ragged_size,  block_type, no_launch, rounding};
}

/// In a probe most weights are trivial, so mistakes in them give the same output.
Params with_dense_data(Params params) {
  const bool is_probe = params.has("data") && to_string(params.value("data")).ends_with("probe");
  return is_probe ? params.set("data", "dense") : params;
}

const RegisteredExperiments kExperiments(in_order);
const RegisteredEnrichment kEnrichment(with_dense_data);

}  // namespace
}  // namespace qc
