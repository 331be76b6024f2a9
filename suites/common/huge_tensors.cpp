// Another property's small case, with some tensors repeated until one has over 2^31 elements, all
// of them contiguous. The repeats cost no reference, since each must give the same result.

#include <algorithm>
#include <cmath>
#include <cstring>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"
#include "suites/common/extremes.hpp"
#include "suites/common/nested_space.hpp"
#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

constexpr Index kSignedLimit = Index{1} << 31;

enum class Huge { kWeights, kInput, kOutput };
constexpr EnumNames<Huge, 3> kHugeNames("tensor", "weights", "input", "output");

Call::Argument& argument_of(Call& call, std::string_view name) {
  return *std::ranges::find(call.arguments, name, &Call::Argument::name);
}

/// Repeats arguments along their first dimension.
void repeat(Call& call, Index times,
            const std::function<bool(const Call::Argument&)>& is_repeated) {
  for (Call::Argument& argument : call.arguments) {
    if (!is_repeated(argument)) continue;
    argument.layout.shape.front() *= times;
    argument.layout.strides = row_major_strides(argument.layout.shape);
    if (!argument.contents) continue;
    argument.contents =
        stack(std::vector(times, *argument.contents)).reshaped(argument.layout.shape);
  }
}

/// Throws Skip if memory would not hold the call's tensors. The tier has this property whatever
/// the machine, so that is no error.
void make_room_for(const Call& call, Trial& trial) {
  // Each lies in shared memory and in the implementation, and an output in the reply too.
  Index bytes = 0;
  for (const auto& [name, layout, contents] : call.arguments)
    bytes += (contents ? 2 : 3) * element_count(layout.shape) * size_of(layout.dtype);
  try {
    trial.make_room({.memory = bytes});
  } catch (const InputError&) {
    throw Skip(fmt::format("it needs {} GB of memory", ceil_div(bytes, 1'000'000'000)));
  }
}

/// One output out of its repeats: for each element, the repeat that is furthest from the middle
/// one.
Tensor folded(const Tensor& repeats, const Shape& shape) {
  const Index count = element_count(shape);
  const Index times = repeats.size() / count;
  const Index width = size_of(repeats.dtype());
  const std::byte* middle = repeats.data() + times / 2 * count * width;
  std::vector<double> furthest(count);
  for (Index i = 0; i < count; ++i) furthest[i] = load_element(repeats.dtype(), middle + i * width);
  const std::vector<double> centre = furthest;
  for (Index copy = 0; copy < times; ++copy) {
    if (std::memcmp(repeats.data() + copy * count * width, middle, count * width) == 0) continue;
    for (Index i = 0; i < count; ++i) {
      const double value = repeats.at(copy * count + i);
      if (std::isnan(value) || std::abs(value - centre[i]) > std::abs(furthest[i] - centre[i]))
        furthest[i] = value;
    }
  }
  return Tensor::generate(repeats.dtype(), shape, [&](Index i) { return furthest[i]; });
}

/// The experts are repeated, and the tokens go to the last repeat.
void enlarge_experts(Call& call, Index elements) {
  const Shape hidden_states = argument_of(call, "hidden_states").layout.shape;
  const auto is_weight = [](const Call::Argument& argument) {
    return argument.name.find("_proj") != std::string::npos;
  };
  const Index experts = std::ranges::find_if(call.arguments, is_weight)->layout.shape.front();
  const Index times =
      elements / (experts * hidden_states.back() * call.attributes.integer("intermediate")) + 2;
  repeat(call, times, is_weight);
  std::optional<Tensor>& ids = argument_of(call, "topk_ids").contents;
  ids = Tensor::generate(ids->dtype(), ids->shape(), [&](Index i) {
    return ids->at(i) + static_cast<double>((times - 1) * experts);
  });
}

/// The tokens are repeated, or for one token the outputs.
void enlarge_layer(Call& call, Huge huge, Index elements) {
  const Index times =
      elements /
          element_count(
              argument_of(call, huge == Huge::kWeights ? "codes" : kHugeNames(huge)).layout.shape) +
      2;
  const auto has_tokens = [](const Call::Argument& argument) {
    return argument.name == "input" || argument.name == "output";
  };
  if (huge != Huge::kWeights) return repeat(call, times, has_tokens);
  const Index outputs = argument_of(call, "codes").layout.shape.front();
  repeat(call, times, [&](const Call::Argument& argument) {
    return !has_tokens(argument) && argument.layout.shape.front() == outputs;
  });
  argument_of(call, "output").layout.shape.back() *= times;
}

void check(const Params& params, Trial& trial) {
  const Huge huge = kHugeNames.parse(params.text("huge"));
  const Index elements = params.size("elements");
  // Shared, since the trial keeps the functions for longer than this runs.
  const auto shape = std::make_shared<Shape>();
  const auto enlarge = [=, &trial](Call& call) {
    const bool dense =
        call.operation == "linear.apply" && encoder_of(params.text("layout")).is_unpacked() &&
        (huge != Huge::kWeights || (params.integer("block_rows") == 1 && params.size("m") == 1));
    if (!dense && call.operation != "moe.experts")
      throw Skip("the tensors of that call cannot be repeated");
    *shape = argument_of(call, "output").layout.shape;
    if (dense) {
      enlarge_layer(call, huge, elements);
    } else {
      enlarge_experts(call, elements);
    }
    make_room_for(call, trial);
  };
  const auto fold = [=](Reply& reply) {
    reply.outputs["output"] = folded(reply.outputs.at("output"), *shape);
  };
  trial.intercept({.adjust = enlarge, .restore = fold});
  check_nested(params, trial);
}

/// Eager PyTorch and NumPy expand the weights to floats, which would take tens of gigabytes. The
/// interpreter would take so long that a correct kernel might seem to hang.
Words huge_tensors_of(const Declaration& declaration, const std::string& family) {
  const bool on_cpu =
      declaration.text("architecture") == "cpu" || declaration.text("backend") == "interpreter";
  return on_cpu && !declaration.has(family + ".huge") ? Words()
                                                      : declaration.words(family + ".huge");
}

std::unique_ptr<CaseSpace> cases(const Scope& scope) {
  if (scope.tier < Tier::kComprehensive)
    throw Skip("it runs only in the comprehensive and full tiers");
  const Declaration& declaration = scope.declaration;
  auto space = std::make_unique<NestedSpace>();
  // A repeat's size is no power of two, so an offset that wraps lands on other values.
  constexpr Index kOdd = Index{3} * 256;
  constexpr Index kWide = Index{17} * 256;
  const auto add = [&](const std::string& family, const std::string& tensor, Params sizes,
                       bool (*fits)(const Params&)) {
    space->add({fmt::format("{} of {}", tensor, family),
                family + ".whole_path",
                {{"huge", tensor}, {"elements", kSignedLimit}},
                std::move(sizes),
                fits},
               declaration);
  };
  const auto is_unpacked = [](const Params& params) {
    return encoder_of(params.text("layout")).is_unpacked() && params.integer("block_rows") == 1;
  };
  for (const std::string& tensor :
       declaration.offers("linear.apply") ? huge_tensors_of(declaration, "linear") : Words()) {
    const Huge huge = kHugeNames.parse(tensor);
    add("linear", tensor,
        huge == Huge::kWeights ? Params{{"m", Index{1}}, {"n", kOdd}, {"k", kWide}}
                               : Params{{"m", Index{3}}, {huge == Huge::kInput ? "k" : "n", kWide}},
        is_unpacked);
  }
  if (declaration.offers("moe.experts") && !declaration.offers("moe.load") &&
      !huge_tensors_of(declaration, "moe").empty()) {
    add("moe", "weights",
        {{"hidden", kWide},
         {"intermediate", kOdd},
         {"experts", Index{3}},
         {"top_k", Index{2}},
         {"tokens", Index{2}},
         {"routing", std::string("random")}},
        [](const Params& params) { return params.text("data") == "dense"; });
  }
  if (space->empty()) throw Skip("huge names no tensor of linear.apply or moe.experts");
  return space;
}

std::vector<Contract> contracts() {
  const std::string weights = kHugeNames(Huge::kWeights);
  return {{.id = "linear", .keys = {{"huge", Key::Form::kWords, weights, kHugeNames.all()}}},
          {.id = "moe", .keys = {{"huge", Key::Form::kWords, weights, {weights}}}}};
}

std::vector<Suite> suites() {
  return {{.id = "large",
           .position = 1,
           .properties = {{.id = "large.contiguous",
                           .summary = "a contiguous tensor of over 2^31 elements",
                           .space = cases,
                           .check = at_extreme_sizes(check),
                           .nests = true}},
           .parameters = {"elements", "huge"}}};
}

const RegisteredContract kContracts(contracts);
const RegisteredSuite kSuites(suites);

}  // namespace
}  // namespace qc
