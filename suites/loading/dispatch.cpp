// 4-bit experts whose share on a rank the usual kernels can take, and ones that they cannot.

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"
#include "generators/methods/methods.hpp"
#include "generators/space/case_space.hpp"
#include "suites/common/loading_calls.hpp"
#include "suites/loading/model_under_test.hpp"
#include "suites/loading/properties.hpp"
#include "suites/loading/support.hpp"

namespace qc {
namespace {

constexpr Index kGroupSize = 128;
constexpr Index kRanks = 2;

/// How a case differs from the plain one, which is symmetric where the layout allows it.
struct Variant {
  std::string_view id;
  Index bits = 4;
  Index group_size = kGroupSize;
  bool asymmetric = false;
  bool act_order = false;
  Index hidden = 128;
  bool bias = false;
};

constexpr auto kVariants = std::to_array<Variant>({
    {""},
    {"2-bit", 2},
    {"8-bit", 8},
    {"8-bit-channel", 8, 0},
    {"channel", 4, 0},
    {"group-16", 4, 16},
    {"group-32", 4, 32},
    {"group-64", 4, 64},
    {.id = "asymmetric", .asymmetric = true},
    {.id = "act-order", .act_order = true},
    {.id = "hidden-192", .group_size = 64, .hidden = 192},
    {.id = "bias", .bias = true},
});

const Variant& variant_in(const Params& params) {
  return find_by_id(kVariants, params.has("variant") ? params.text("variant") : "", "variant");
}

Scheme scheme_of(const std::string& layout, const Variant& variant) {
  for (const Scheme& scheme : encoder_of(layout).schemes) {
    if (scheme.weights.bits == variant.bits && scheme.weights.group_size == variant.group_size &&
        scheme.act_order == variant.act_order &&
        !(variant.asymmetric && scheme.weights.symmetric)) {
      return scheme;
    }
  }
  throw InputError(fmt::format("{} has no {}-bit scheme with groups of {}", layout, variant.bits,
                               variant.group_size));
}

ModelCase case_of(const Params& params) {
  ModelCase result{
      .scheme = scheme_of(params.text("layout"), variant_in(params)),
      .dtype = params.dtype(),
      .exclude = params.text("exclude"),
      .shape = {&model_family("qwen3_moe"), 3},
      .layer = 2,
      .tp = kRanks,
      .request = {"", params.text("platform"), params.has("backend") ? params.text("backend") : ""},
      .seed = params.seed()};
  result.fit_sizes().shape.expert_width = params.size("expert_width");
  result.shape.hidden = variant_in(params).hidden;
  result.shape.experts = result.shape.top_k;
  return ModelCase::from(result.params());
}

std::string class_of(const Params& params) {
  std::string name = fmt::format("{}/{}", params.text("layout"), params.integer("expert_width"));
  for (const char* key : {"platform", "backend", "variant"}) {
    if (params.has(key) && !params.text(key).empty()) name += "/" + params.text(key);
  }
  return name;
}

/// Every combination, each an edge class: a fault here needs one platform and one width together.
std::unique_ptr<CaseSpace> each_of(const std::vector<Params>& all) {
  std::vector<ListedSpace::Entry> entries;
  entries.reserve(all.size());
  for (const Params& params : all) entries.push_back({params, class_of(params)});
  return std::make_unique<ListedSpace>(std::move(entries));
}

Params params_of(std::string_view layout, std::string_view exclude, std::string_view platform,
                 Index width, DType dtype) {
  return {{"layout", std::string(layout)},
          {"exclude", std::string(exclude)},
          {"platform", std::string(platform)},
          {"expert_width", width},
          {"dtype", std::string(name_of(dtype))}};
}

std::unique_ptr<CaseSpace> fallback_cases(const Scope& scope, const std::vector<Index>& widths) {
  const LoadingSupport support(scope.declaration);
  std::vector<std::string> platforms = scope.declaration.words("loading.platforms");
  if (platforms.empty()) platforms.emplace_back();
  std::vector<Params> all;
  for (const std::string& layout : scope.declaration.words("loading.fallback_layouts")) {
    // GPTQ's list names shards, so reading it needs the mapping from fused names.
    const bool lists = support.claims(layout, exclude_shape("gptq-block-list"));
    const ExcludeShape& shape = exclude_shape(lists ? "gptq-block-list" : "exact-names");
    if (!support.claims(layout, shape)) continue;
    for (const std::string& platform : platforms) {
      for (const Index width : widths)
        all.push_back(params_of(layout, shape.id, platform, width, support.dtypes().front()));
    }
  }
  if (all.empty()) throw Skip("loading.fallback_layouts is not declared");
  return each_of(all);
}

std::unique_ptr<CaseSpace> automatic_cases(const Scope& scope) {
  scope.declaration.require({"loading.resolve"});
  return fallback_cases(scope, {kWholeGroups, kSplitGroups});
}

std::unique_ptr<CaseSpace> split_group_cases(const Scope& scope) {
  scope.declaration.require({"loading.load", "loading.forward"});
  return fallback_cases(scope, {kSplitGroups});
}

void chooses_as_stored(const Params& params, Trial& trial) {
  const GeneratedModel model(case_of(params));
  const ModelUnderTest subject(trial, model);
  subject.check_choices(subject.resolve());
}

void experts_match_reference(const Params& params, Trial& trial) {
  const GeneratedModel model(case_of(params));
  ModelUnderTest(trial, model, experts_of_layer(model.model_case())).check_outputs();
}

std::unique_ptr<CaseSpace> table_cases(const Scope& scope) {
  scope.declaration.require({"loading.resolve"});
  if (scope.declaration.words("loading.dispatch").empty())
    throw Skip("loading.dispatch is not declared");
  const DType dtype = scope.declaration.dtypes("loading").front();
  std::vector<Params> all;
  all.reserve(kWna16Table.size());
  for (const DispatchRow& row : kWna16Table) {
    all.push_back(params_of(row.layout, "exact-names", row.platform, row.expert_width, dtype)
                      .set("backend", std::string(row.asked))
                      .set("variant", std::string(row.variant))
                      .set("expected", std::string(row.expected)));
  }
  return each_of(all);
}

void follows_table(const Params& params, Trial& trial) {
  const GeneratedModel model(case_of(params));
  const std::string& expected = params.text("expected");
  const ModelModule& experts =
      *std::ranges::find_if(model.modules(), experts_of_layer(model.model_case()));
  const auto add_biases = [&](TensorMap& tensors) {
    if (!variant_in(params).bias) return;
    for (const StoredLinear& shard : experts.shards)
      tensors[shard.name + ".bias"] =
          Tensor::generate(params.dtype(), {shard.rows}, [](Index) { return 0; });
  };
  const ModelUnderTest subject(trial, model, {}, add_biases);
  std::string actual(kRefusal);
  const auto resolve = [&] {
    const ModuleChoice choice = choice_in(subject.resolve(), experts.name);
    actual = choice.quantized ? choice.method + " " + choice.backend : "float weights";
  };
  if (expected == kRefusal) {
    trial.stop_in({.required = true}, resolve);
  } else {
    resolve();
    trial.record(ExpectedFact{experts.name, "quantized " + expected});
  }
  trial.expect(actual == expected, FailureKind::kWrongChoice,
               fmt::format("{} gets {}, and should get {}", experts.name, actual, expected));
}

}  // namespace

std::vector<Property> loading_dispatch_properties() {
  return {
      {.id = "loading.automatic",
       .summary = "the same modules are quantized whether or not the experts fall back",
       .cases = 1,
       .space = automatic_cases,
       .check = chooses_as_stored},
      {.id = "loading.fallback",
       .summary = "experts whose groups are split between ranks give the reference's output",
       .cases = 1,
       .space = split_group_cases,
       .check = experts_match_reference},
      {.id = "loading.dispatch",
       .summary = "experts get the method and the back end of the declared table",
       .cases = 1,
       .space = table_cases,
       .check = follows_table},
  };
}

}  // namespace qc
