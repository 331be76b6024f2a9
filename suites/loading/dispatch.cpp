// 4-bit experts whose share on a rank the usual kernels can take, and ones that they cannot.

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"
#include "suites/loading/model_under_test.hpp"
#include "suites/loading/properties.hpp"
#include "suites/loading/protocol.hpp"
#include "suites/loading/support.hpp"

namespace qc {
namespace {

constexpr Index kGroupSize = 128;
constexpr Index kRanks = 2;
/// A rank's share is whole groups.
constexpr Index kWholeGroups = 256;
/// A rank's share, 704, ends in the middle of a group.
constexpr Index kSplitGroups = 1408;

/// Symmetric where the layout allows it, and with no act-order.
Scheme plain_scheme(const std::string& layout) {
  for (const Scheme& scheme : encoder_of(layout).schemes) {
    if (scheme.bits == 4 && scheme.group_size == kGroupSize && !scheme.act_order) return scheme;
  }
  throw InputError(fmt::format("{} has no 4-bit scheme with groups of {}", layout, kGroupSize));
}

ModelCase case_of(const Params& params) {
  ModelCase result{
      .scheme = plain_scheme(params.text("layout")),
      .dtype = params.dtype(),
      .exclude = params.text("exclude"),
      .shape = {&model_family("qwen3_moe"), 3},
      .layer = 2,
      .tp = kRanks,
      .request = {"", params.text("platform"), params.has("backend") ? params.text("backend") : ""},
      .seed = params.seed()};
  result.fit_sizes().shape.expert_width = params.size("expert_width");
  result.shape.experts = result.shape.top_k;
  return ModelCase::from(result.params());
}

std::string describe(const Params& params) {
  return to_string(case_of(params));
}

std::string class_of(const Params& params) {
  std::string name = fmt::format("{}/{}", params.text("layout"), params.integer("expert_width"));
  for (const char* key : {"platform", "backend"}) {
    if (params.has(key) && !params.text(key).empty()) name += "/" + params.text(key);
  }
  return name;
}

/// Every combination, each an edge class: a fault here needs one platform and one width together.
class Combinations final : public CaseSpace {
 public:
  explicit Combinations(std::vector<Params> all) : all_(std::move(all)) {}

  Params draw() const override { return choose_from(all_); }
  std::vector<Params> simpler(const Params& /*params*/) const override { return {}; }
  std::vector<std::string> edge_classes() const override {
    std::vector<std::string> classes(all_.size());
    std::ranges::transform(all_, classes.begin(), class_of);
    return classes;
  }
  std::vector<std::string> classify(const Params& params) const override {
    return {class_of(params)};
  }

 private:
  std::vector<Params> all_;
};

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
  std::vector<std::string> platforms = scope.declaration.words("loading.platforms", "");
  if (platforms.empty()) platforms.emplace_back();
  std::vector<Params> all;
  for (const std::string& layout : scope.declaration.words("loading.fallback_layouts", "")) {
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
  return std::make_unique<Combinations>(all);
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

struct DispatchRow {
  std::string_view layout;
  std::string_view platform;
  Index expert_width;
  /// The back end asked for.
  std::string_view asked;
  /// The method and the back end.
  std::string_view expected;
};

constexpr std::string_view kRefused = "a refusal";
constexpr std::string_view kPacked = "compressed-tensors-int4";

/// The table that `loading.dispatch = wna16` declares. No checkpoint here has a bias.
constexpr auto kDispatchTable = std::to_array<DispatchRow>({
    {kPacked, "rocm", kWholeGroups, "", "compressed-tensors rdna3"},
    {kPacked, "rocm", kWholeGroups, "triton", "compressed-tensors triton"},
    {kPacked, "rocm", kWholeGroups, "marlin", kRefused},
    {kPacked, "cuda", kWholeGroups, "", "compressed-tensors marlin"},
    {kPacked, "xpu", kWholeGroups, "", "compressed-tensors xpu"},
    {"gptq-v1", "cuda", kWholeGroups, "", "gptq marlin"},
    {"gptq-v1", "cuda", kWholeGroups, "triton", "gptq triton"},
    {"gptq-v1", "cuda", kSplitGroups, "", "moe_wna16 triton"},
    {"gptq-v1", "cuda", kSplitGroups, "marlin", kRefused},
    {"gptq-v1", "rocm", kWholeGroups, "", "moe_wna16 triton"},
    {"gptq-v1", "rocm", kWholeGroups, "rdna3", kRefused},
    {"gptq-v1", "xpu", kWholeGroups, "", "gptq xpu"},
    {"gptq-v1", "xpu", kSplitGroups, "", "moe_wna16 xpu"},
    {"awq", "cuda", kWholeGroups, "", "awq marlin"},
    {"awq", "cuda", kWholeGroups, "triton", kRefused},
    {"awq", "cuda", kSplitGroups, "", "moe_wna16 triton"},
});

std::unique_ptr<CaseSpace> table_cases(const Scope& scope) {
  scope.declaration.require({"loading.resolve"});
  const std::string table = scope.declaration.text("loading.dispatch", "");
  if (table.empty()) throw Skip("loading.dispatch is not declared");
  if (table != "wna16")
    throw InputError("there is no dispatch table '" + table + "' to declare; there is: wna16");
  const DType dtype = scope.declaration.dtypes("loading").front();
  std::vector<Params> all;
  all.reserve(kDispatchTable.size());
  for (const DispatchRow& row : kDispatchTable) {
    all.push_back(params_of(row.layout, "exact-names", row.platform, row.expert_width, dtype)
                      .set("backend", std::string(row.asked))
                      .set("expected", std::string(row.expected)));
  }
  return std::make_unique<Combinations>(all);
}

void follows_table(const Params& params, Trial& trial) {
  const GeneratedModel model(case_of(params));
  const std::string& expected = params.text("expected");
  const std::string& experts =
      std::ranges::find_if(model.modules(), experts_of_layer(model.model_case()))->name;
  std::string actual;
  try {
    const ModuleChoice choice = choice_in(ModelUnderTest(trial, model).resolve(), experts);
    actual = choice.quantized ? choice.method + " " + choice.backend : "float weights";
  } catch (const Failure& failure) {
    if (failure.kind != FailureKind::kRefused || expected != kRefused) throw;
    actual = kRefused;
  }
  trial.expect(actual == expected, FailureKind::kWrongChoice,
               fmt::format("{} gets {}, and should get {}", experts, actual, expected));
}

}  // namespace

std::vector<Property> loading_dispatch_properties() {
  return {
      {"loading.automatic", "the same modules are quantized whether or not the experts fall back",
       1, automatic_cases, chooses_as_stored, describe},
      {"loading.fallback",
       "experts whose groups are split between ranks give the reference's output", 1,
       split_group_cases, experts_match_reference, describe},
      {"loading.dispatch", "experts get the method and the back end of the declared table", 1,
       table_cases, follows_table, describe},
  };
}

}  // namespace qc
