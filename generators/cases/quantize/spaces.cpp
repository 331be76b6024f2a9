#include "generators/cases/quantize/spaces.hpp"

#include <numeric>

#include "generators/cases/linear/gemm_data.hpp"
#include "generators/cases/linear/shuffles.hpp"
#include "generators/cases/quantize/quant_case.hpp"

namespace qc {
namespace {

using Axes = std::vector<ProductSpace::Axis>;
using Sizes = std::vector<Index>;
using Words = std::vector<std::string>;

/// A decode batch of a 7168-wide model.
constexpr Index kModelRows = 32;
constexpr Index kModelGroups = 56;

Index most_elements(Tier tier) {
  return tier == Tier::kQuick ? Index{1} << 18 : Index{1} << 20;
}

Sizes by_tier(Tier tier, Sizes quick, const Sizes& larger) {
  if (tier != Tier::kQuick) quick.insert(quick.end(), larger.begin(), larger.end());
  return quick;
}

/// The lengths of a last group. 0 is a full one.
Sizes tails(const Fp8Support& support, bool short_ones) {
  const Index group = std::ranges::max(support.group_sizes);
  Sizes sizes = short_ones ? rounded_up({0, 1, 13, 72}, support.size_multiple) : Sizes{0};
  std::erase_if(sizes, [&](Index size) { return size >= group; });
  return sizes;
}

std::vector<bool> flag_for(const Fp8Support& support, std::string_view feature) {
  return support.options<bool>(feature, {false}, {true});
}

Index heads_in(const Params& params) {
  return params.has("heads") ? params.size("heads") : 1;
}

bool shows_strides(const Params& params) {
  return params.size("rows") > 1 && params.size("groups") > 1;
}

bool is_valid_quant(const Params& params, Tier tier) {
  if (params.integer("tail") >= params.size("group_size")) return false;
  const Index splits = params.has("splits") ? params.size("splits") : 1;
  if (splits == 1 && params.has("width3") && params.integer("width3") > 0) return false;
  // Groups count as no larger than usual, so that every value can occur under any declaration.
  return splits * params.size("rows") * heads_in(params) * params.size("groups") *
             std::min(params.size("group_size"), kGemmBlock) <=
         most_elements(tier);
}

/// The axes that all three operations have, but for the sizes and the data.
Axes producer_axes(const Fp8Support& support) {
  const bool flatten = support.operation == kQuantOperationNames(QuantOperation::kFlatten);
  return {{"tail", tails(support, support.has(flatten ? "straddling-groups" : "short-groups"))},
          {"group_size", support.group_sizes},
          {"scale_form", support.scale_forms},
          {"scale_rule", support.scale_rules},
          {"fp8_type", support.fp8_types},
          {"dtype", support.dtypes},
          {"strides", support.strides()}};
}

/// The optional inputs and outputs, each with sizes that nothing else has.
void add_own_axes(const Fp8Support& support, Axes& axes) {
  const QuantOperation operation = kQuantOperationNames.parse(support.operation);
  if (operation == QuantOperation::kFlatten) {
    axes.emplace_back("heads", Sizes{1, 2, 7, 16});
    return;
  }
  const auto widths = [&](std::string_view feature, const Sizes& sizes) {
    return support.options(feature, {0}, rounded_up(sizes, support.size_multiple));
  };
  axes.emplace_back("residual", flag_for(support, "residual"));
  axes.emplace_back("normed", flag_for(support, "normed"));
  axes.emplace_back("width2", widths("second-input", {37, 512, 1100}));
  if (operation == QuantOperation::kRms) return;
  axes.emplace_back("splits", Sizes{1, 2, 4, 14});
  axes.emplace_back("width3", widths("third-input", {19, 64, 700}));
  axes.emplace_back("float32_input", flag_for(support, "float32-input"));
}

/// A stride fault needs a form and both sizes at once.
void add_form_edges(UnionSpace& space, const Fp8Support& support, const std::string& prefix) {
  for (const std::string& form : support.scale_forms) {
    space.add_edge(prefix + form + " scales in several rows and groups", [=](const Params& params) {
      return params.text("scale_form") == form && shows_strides(params);
    });
  }
}

/// Cases that cannot see one. They come first, to be counted before failures end the property.
void add_guard_edges(UnionSpace& space, const Fp8Support& support) {
  for (const std::string& form : support.scale_forms) {
    if (form == "row-major") continue;
    space.add_edge(form + " scales in one row", [=](const Params& params) {
      return params.text("scale_form") == form && params.size("rows") == 1;
    });
    space.add_edge(form + " scales in one group", [=](const Params& params) {
      return params.text("scale_form") == form && params.size("groups") * heads_in(params) == 1;
    });
  }
}

/// A GEMM's declaration, with what its operation requires.
Fp8Support with_gemm_limits(Fp8Support gemm) {
  gemm.group_sizes = {kGemmBlock};
  if (gemm.operation == kShuffledGemm)
    gemm.size_multiple = std::lcm(gemm.size_multiple, kShuffledByteMultiple);
  return gemm;
}

Sizes gemm_outputs(const Fp8Support& gemm) {
  if (!gemm.has("short-groups")) return {kGemmBlock, 2 * kGemmBlock, 3 * kGemmBlock};
  const Index least = gemm.operation == kShuffledGemm ? kShuffledRowMultiple : 1;
  return rounded_up({16, 128, 131, 272}, std::lcm(gemm.size_multiple, least));
}

template <class T>
void keep_common(std::vector<T>& values, const std::vector<T>& others) {
  std::erase_if(values, [&](const T& value) { return std::ranges::count(others, value) == 0; });
}

/// What a producer writes and the GEMM reads, without the options that leave those alone.
std::optional<Fp8Support> feeding(Fp8Support producer, const Fp8Support& gemm) {
  keep_common(producer.dtypes, gemm.dtypes);
  keep_common(producer.fp8_types, gemm.fp8_types);
  keep_common(producer.scale_forms, gemm.scale_forms);
  keep_common(producer.group_sizes, gemm.group_sizes);
  keep_common(producer.features, gemm.options<std::string>("short-groups", {"residual"},
                                                           {"short-groups", "straddling-groups"}));
  producer.size_multiple = std::lcm(producer.size_multiple, gemm.size_multiple);
  if (producer.dtypes.empty() || producer.fp8_types.empty() || producer.scale_forms.empty() ||
      producer.group_sizes.empty())
    return std::nullopt;
  return producer;
}

}  // namespace

UnionSpace quant_cases(const Fp8Support& producer, Tier tier) {
  Axes axes{{"rows", by_tier(tier, {1, 2, 3, 17, kModelRows}, {64, 257})},
            {"groups", Sizes{1, 2, 3, 4, 12, kModelGroups}},
            {"data", Words{"normal", "zero-groups", "outliers", "maxima", "ties", "inexact-ties"}}};
  std::ranges::move(producer_axes(producer), std::back_inserter(axes));
  add_own_axes(producer, axes);

  UnionSpace space;
  space.add_part({{"operation", producer.operation}}, std::move(axes),
                 [=](const Params& params) { return is_valid_quant(params, tier); });
  add_guard_edges(space, producer);
  add_form_edges(space, producer, "");
  space.add_edge("32 rows of 56 groups", [](const Params& params) {
    return params.size("rows") == kModelRows && params.size("groups") == kModelGroups;
  });
  for (const std::string& rule : producer.scale_rules) {
    space.add_edge("ties under " + rule + " scales", [=](const Params& params) {
      return params.text("scale_rule") == rule && params.text("data") == "ties" &&
             params.size("groups") > 1;
    });
  }
  if (producer.has("residual") && producer.operation != "fp8.flatten_quant") {
    space.add_edge("a residual unlike the input", [](const Params& params) {
      return params.flag("residual") && params.text("data") == "normal" && shows_strides(params);
    });
  }
  for (const std::string& rule : producer.scale_rules) {
    space.add_edge("zero groups under " + rule + " scales", [=](const Params& params) {
      return params.text("scale_rule") == rule && params.text("data") == "zero-groups" &&
             params.size("rows") > 1;
    });
  }
  space.add_edge("many inexact ties", [=](const Params& params) {
    return params.text("data") == "inexact-ties" &&
           params.size("rows") * params.size("groups") > 32 &&
           params.text("scale_rule") == producer.scale_rules.front() &&
           params.text("scale_form") == producer.scale_forms.back();
  });
  return space;
}

UnionSpace packed_cases(const std::vector<Fp8Support>& producers) {
  UnionSpace space;
  for (Fp8Support producer : producers) {
    if (!producer.has(kPackedExponents)) continue;
    producer.scale_forms = {kPackedExponents};
    producer.scale_rules = {kScaleRuleNames(ScaleRule::kPowerOfTwo)};
    producer.features.clear();
    Axes axes{{"rows", Sizes{1, 4, 5}},
              {"groups", Sizes{1, 4, 10}},
              {"data", Words{"normal", "zero-groups"}}};
    std::ranges::move(producer_axes(producer), std::back_inserter(axes));
    add_own_axes(producer, axes);
    // Heads and splits have their own properties, so a few of each do here.
    for (ProductSpace::Axis& axis : axes) {
      if (axis.name == "heads" || axis.name == "splits") axis.values.resize(2);
    }
    space.add_part({{"operation", producer.operation}}, std::move(axes));
    space.add_edge(producer.operation + " in several padded columns of words",
                   [](const Params& params) {
                     return params.size("rows") == 5 && params.size("groups") == 10;
                   });
  }
  return space;
}

UnionSpace gemm_cases(const Fp8Support& gemm, Tier tier) {
  const Sizes last_groups = tails(with_gemm_limits(gemm), gemm.has("short-groups"));
  UnionSpace space;
  space.add_part({{"gemm", gemm.operation}}, {{"rows", by_tier(tier, {1, 2, 5, 33}, {16, 130})},
                                              {"groups", by_tier(tier, {1, 2, 3, 4}, {12})},
                                              {"tail", last_groups},
                                              {"outputs", gemm_outputs(gemm)},
                                              {"scale_form", gemm.scale_forms},
                                              {"fp8_type", gemm.fp8_types},
                                              {"dtype", gemm.dtypes},
                                              {"one_hot", std::vector{false, true}}});
  add_form_edges(space, gemm, "");
  if (last_groups.size() > 1) {
    space.add_edge("a short group after a full one", [](const Params& params) {
      return params.integer("tail") > 0 && shows_strides(params);
    });
  }
  return space;
}

UnionSpace pipeline_cases(const std::vector<Fp8Support>& producers, const Fp8Support& gemm,
                          Tier tier) {
  UnionSpace space;
  for (const Fp8Support& declared : producers) {
    const std::optional<Fp8Support> producer = feeding(declared, with_gemm_limits(gemm));
    if (!producer) continue;
    Axes axes{{"rows", by_tier(tier, {1, 2, 5}, {33})},
              {"groups", Sizes{1, 2, 3}},
              {"data", Words{"normal", "zero-groups"}},
              {"outputs", Sizes{gemm_outputs(gemm).front(), gemm_outputs(gemm).back()}}};
    std::ranges::move(producer_axes(*producer), std::back_inserter(axes));
    add_own_axes(*producer, axes);
    space.add_part({{"operation", producer->operation}, {"gemm", gemm.operation}}, std::move(axes),
                   [=](const Params& params) { return is_valid_quant(params, tier); });
    add_form_edges(space, *producer, producer->operation + " gives ");
  }
  return space;
}

}  // namespace qc
