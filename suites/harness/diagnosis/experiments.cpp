#include "suites/harness/diagnosis/experiments.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "suites/harness/diagnosis/diagnoser.hpp"
#include "suites/harness/run/runner.hpp"

namespace qc {

using enum MistakeKind;

Experiments::Experiments(const Property& property, const Params& params,
                         Implementation& implementation)
    : property_(property),
      params_(params),
      implementation_(implementation),
      deadline_(std::chrono::steady_clock::now() + kSearchBudget),
      first_(observe(property, params, implementation)) {}

std::optional<Cause> Experiments::race() const {
  if (!first_.wrong) return std::nullopt;
  const Grid<double> right = values_of(first_.wrong->expected);
  // The bit of 2 is left alone: it pads rows.
  for (const Index flip : {1, 4, 5}) {
    const Observation other = run(params_, [=](Call& call) {
      call.set("schedule", call.attributes.integer("schedule") ^ flip);
    });
    const bool same_output = other.wrong && values_of(other.wrong->expected) == right;
    if ((other.passed || same_output) &&
        first_.wrong->far_from(other.passed ? right : other.wrong->actual))
      return Cause{kRace,
                   "the result changes from one launch to another, by more than rounding can"};
  }
  return std::nullopt;
}

std::optional<Cause> Experiments::other_cause() const {
  for (const auto step :
       {&Experiments::strides, &Experiments::router_types, &Experiments::poison,
        &Experiments::ranks, &Experiments::architecture, &Experiments::wider_type,
        &Experiments::ragged_size, &Experiments::block_type, &Experiments::pattern}) {
    if (std::optional<Cause> cause = (this->*step)()) return cause;
  }
  return std::nullopt;
}

std::optional<Cause> Experiments::strides() const {
  const auto make_contiguous = [](Call& call) {
    for (Call::Argument& argument : call.arguments)
      argument.layout.strides = row_major_strides(argument.layout.shape);
  };
  if (!cured_by(params_, make_contiguous)) return std::nullopt;
  if (first_.far_offsets)
    return Cause{kOverflow,
                 "an offset wraps in 32 bits: the same values give the right result when their "
                 "rows lie close"};
  return Cause{
      kScaleLayout,
      "strides are ignored: the same values give the right result when every tensor is contiguous"};
}

std::optional<Cause> Experiments::router_types() const {
  for (const std::string name : {"topk_weights", "logits"}) {
    const auto widen = [&](Call& call) {
      for (Call::Argument& argument : call.arguments) {
        if (argument.name != name || !argument.contents) continue;
        argument.layout.dtype = DType::kF32;
        argument.contents = Tensor::from_grid(DType::kF32, argument.contents->to_grid());
      }
    };
    if (first_.short_inputs.contains(name) && cured_by(params_, widen))
      return Cause{
          kRouting,
          fmt::format("the type of {} is misread: the same values as float32 give the right result",
                      name)};
  }
  return std::nullopt;
}

std::optional<Cause> Experiments::poison() const {
  if (!first_.saw_poison) return std::nullopt;
  return Cause{kUninitialised,
               "the output has the NaN that fills unused memory: there is a read outside an input, "
               "or a sum into an output that was not cleared"};
}

std::optional<Cause> Experiments::ranks() const {
  const auto count = [&](std::string_view name) {
    return params_.has(name) ? params_.integer(name) : 1;
  };
  if (count("ep") > 1 && cured_by(with("ep", 1))) {
    if (first_.has_nan())
      return Cause{kUninitialised,
                   "there are NaNs only when some experts are on other ranks, as when their slots "
                   "are read and never written"};
    return Cause{kSharding,
                 "experts are divided among ranks wrongly: on one rank the same layer is right"};
  }
  if (count("tp") == 1 || !cured_by(with("tp", 1))) return std::nullopt;
  // A fault at the size of one rank's share has nothing to do with ranks.
  if (params_.has("intermediate") &&
      run(with("tp", 1).set("intermediate", count("intermediate") / count("tp"))).wrong)
    return std::nullopt;
  return Cause{kSharding,
               "a tensor is split among ranks wrongly: on one rank the same layer is right"};
}

std::optional<Cause> Experiments::architecture() const {
  for (const std::string& other : other_values("arch")) {
    if (cured_by(with("arch", other)))
      return Cause{kDispatch,
                   fmt::format("the path for {} is at fault: as {} the same case is right",
                               params_.text("arch"), other)};
  }
  return std::nullopt;
}

/// Values that are far off overflow float16, or vanish in it, and then show nothing.
std::optional<Cause> Experiments::wider_type() const {
  const std::string wide(name_of(DType::kBF16));
  if (!first_.wrong || (first_.wrong->finite() && !first_.wrong->all_zero()) ||
      std::ranges::count(other_values("dtype"), wide) == 0 || params_.dtype() != DType::kF16)
    return std::nullopt;
  const Params widened = with("dtype", wide);
  const Observation seen = run(widened);
  if (seen.passed && !first_.wrong->finite())
    return Cause{kOverflow,
                 "a value on the way overflows float16: in bfloat16 the same case is right"};
  if (!seen.wrong) return std::nullopt;
  const std::optional<Failure> failure =
      run_case_in_place(property_, widened, implementation_, true).failure;
  return failure ? failure->diagnosis.cause : std::nullopt;
}

std::optional<Cause> Experiments::ragged_size() const {
  constexpr Index kWholeTiles = 512;
  if (!first_.has_nan()) return std::nullopt;
  for (const char* name : {"inputs", "hidden", "intermediate"}) {
    if (!params_.has(name) || params_.integer(name) % kWholeTiles == 0) continue;
    const Index whole = ceil_div(params_.integer(name), kWholeTiles) * kWholeTiles;
    if (cured_by(with(name, whole)))
      return Cause{kUninitialised, fmt::format("the last tile of a row is read past its end: there "
                                               "are NaNs with {} {}, and none with {}",
                                               name, params_.integer(name), whole)};
  }
  return std::nullopt;
}

std::optional<Cause> Experiments::block_type() const {
  if (!first_.wrong || !first_.wrong->finite() || !first_.wrong->mostly_wrong())
    return std::nullopt;
  Index right = 0;
  for (const std::string& other : other_values("type")) {
    const Observation seen = run(with("type", other));
    if (seen.wrong) return std::nullopt;
    right += seen.passed ? 1 : 0;
  }
  if (right == 0) return std::nullopt;
  return Cause{
      kPackedLayout,
      fmt::format("blocks of {} are unpacked wrongly: with any other type the same case is right",
                  params_.text("type"))};
}

std::optional<Cause> Experiments::pattern() const {
  if (!first_.wrong) return std::nullopt;
  if (first_.wrong->all_zero())
    return Cause{kDispatch, "nothing was computed; every element is zero"};
  if (!first_.wrong->looks_like_rounding()) return std::nullopt;
  return Cause{kOverflow,
               "sums are kept in a narrower type, or rounded more often, than is declared: the "
               "errors are small, widespread and of either sign"};
}

Observation Experiments::run(const Params& params, const Alteration& alter) const {
  if (std::chrono::steady_clock::now() >= deadline_) return {};
  return observe(property_, params, implementation_, alter);
}

bool Experiments::cured_by(const Params& params, const Alteration& alter) const {
  // An output at the edge of its bounds may pass after any change.
  if (first_.wrong && first_.wrong->looks_like_rounding()) return false;
  return run(params, alter).passed;
}

Params Experiments::with(std::string_view name, Params::Value value) const {
  return Params(params_).set(name, std::move(value));
}

std::vector<std::string> Experiments::other_values(std::string_view name) const {
  constexpr Index kDraws = 32;
  if (!params_.has(name) || property_.input != Input::kGenerated) return {};
  std::set<std::string> values;
  try {
    const std::unique_ptr<CaseSpace> space = property_.space({implementation_.declaration()});
    for (Index index = 0; index < kDraws; ++index) {
      if (const Params drawn = generate_case(*space, 0, index); drawn.has(name))
        values.insert(drawn.text(name));
    }
  } catch (const Skip&) {
    return {};
  }
  values.erase(params_.text(name));
  return {values.begin(), values.end()};
}

}  // namespace qc
