// The checks that other projects make of their kernels.
//
//   quantcheck-usual-checks vllm|aiter|ggml IMPL [BUG]
//
// runs one on its usual kind of input, for catch_rate.py, and exits 1 if it fails. Shapes follow
// the project's tests, scaled down for the emulator.
//
//   quantcheck-usual-checks fp8-table VARIANT
//
// prints how many of our own fp8 cases fail our check, and how many fail AITER's.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <utility>

#include <fmt/core.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/run/runner.hpp"
#include "suites/linear/properties.hpp"
#include "suites/moe/properties.hpp"
#include "suites/quantize/properties.hpp"

namespace qc {
namespace {

using Axes = std::initializer_list<std::pair<const char*, std::vector<Params::Value>>>;

struct UsualCase {
  const char* property;
  Params params;
};

void add_cases(std::vector<UsualCase>& cases, const char* property, const Params& fixed,
               Axes axes) {
  std::vector<Params> product{fixed};
  for (const auto& [name, values] : axes) {
    std::vector<Params> wider;
    for (const Params& params : product) {
      for (const Params::Value& value : values) wider.push_back(Params(params).set(name, value));
    }
    product = std::move(wider);
  }
  for (Params& params : product) cases.push_back({property, params.set("seed", std::ssize(cases))});
}

/// The squared error over the squared reference.
double nmse(const Grid<double>& actual, const Estimates& expected) {
  double error = 0;
  double signal = 0;
  for (std::size_t i = 0; const Estimate& cell : expected.cells()) {
    error += std::pow(actual.cells()[i++] - cell.value, 2);
    signal += cell.value * cell.value;
  }
  return error / signal;
}

bool within_a_tenth(const Grid<double>& actual, const Estimates& expected) {
  return std::ranges::equal(actual.cells(), expected.cells(), [](double got, const Estimate& cell) {
    return std::abs(got - cell.value) <= 0.1 + 0.1 * std::abs(cell.value);
  });
}

Params params_of(const char* json) {
  return Params::from_json(JsonView::parse(json, "a usual case"));
}

std::vector<UsualCase> vllm_cases() {
  const Params layer = params_of(R"({"block_rows": 1, "act_order": false, "dtype": "bfloat16",
      "group_size": 64, "experts": 8, "top_k": 2, "hidden": 128, "intermediate": 128, "tp": 1,
      "ep": 1, "data": "dense", "routing": "random", "layer": 0, "files": 1})");
  const std::vector<Params::Value> tokens{Index{1}, Index{32}};
  std::vector<UsualCase> cases;
  add_cases(cases, "moe.whole_path", layer,
            {{"layout", {"compressed-tensors-int4"}},
             {"bits", {Index{4}}},
             {"symmetric", {true, false}},
             {"ep", {Index{1}, Index{4}}},
             {"tokens", tokens}});
  add_cases(cases, "moe.whole_path", layer,
            {{"layout", {"compressed-tensors-int8"}},
             {"bits", {Index{8}}},
             {"symmetric", {true, false}},
             {"group_size", {Index{128}}},
             {"tokens", tokens}});
  return cases;
}

std::vector<UsualCase> aiter_cases() {
  const Params common = params_of(R"({"data": "normal", "tail": 0, "group_size": 128, "groups": 4,
      "scale_form": "row-major", "scale_rule": "float32", "fp8_type": "float8_e4m3fn",
      "dtype": "bfloat16", "strides": "row-major", "residual": true, "normed": true, "width2": 128,
      "width3": 128, "splits": 4, "float32_input": false, "heads": 4, "gemm": "fp8.gemm",
      "outputs": 256, "one_hot": false})");
  const std::vector<Params::Value> rows{Index{1}, Index{32}};
  std::vector<UsualCase> cases;
  for (const char* operation : {"fp8.rms_quant", "fp8.reduce_rms_quant", "fp8.flatten_quant"})
    add_cases(cases, operation, common, {{"operation", {operation}}, {"rows", rows}});
  add_cases(cases, "fp8.gemm", common, {{"rows", rows}});
  const Params layer = params_of(R"({"static_scales": false, "data": "dense", "hidden": 256,
      "rank_intermediate": 128, "experts": 4, "top_k": 2, "tp": 1, "ep": 1,
      "fp8_type": "float8_e4m3fnuz", "dtype": "bfloat16"})");
  add_cases(cases, "fp8.moe", layer,
            {{"layout", {"fp8-block"}}, {"scales", {"block"}}, {"tokens", rows}});
  add_cases(cases, "fp8.moe", layer,
            {{"layout", {"quark-mxfp4"}}, {"scales", {"mx"}}, {"tokens", rows}});
  return cases;
}

std::vector<UsualCase> ggml_cases() {
  const Params common = params_of(R"({"data": "dense", "dtype": "float32", "outputs": 16,
      "inputs": 256, "experts": 4, "top_k": 2, "row_for_each_slot": false})");
  const std::vector<Params::Value> types{"q4_k", "q6_k"};
  std::vector<UsualCase> cases;
  add_cases(cases, "kquant.matmul", common,
            {{"type", types},
             {"inputs", {Index{256}, Index{1024}}},
             {"tokens", {Index{1}, Index{9}, Index{16}}}});
  add_cases(cases, "kquant.matmul_id", common,
            {{"type", types}, {"outputs", {Index{64}}}, {"tokens", {Index{1}, Index{32}}}});
  return cases;
}

struct UsualCheck {
  std::string_view id;
  std::vector<UsualCase> (*cases)();
  bool (*accepts)(const Grid<double>&, const Estimates&);
};

constexpr auto kChecks = std::to_array<UsualCheck>({
    {"vllm", vllm_cases, [](const auto& a, const auto& e) { return std::sqrt(nmse(a, e)) < 0.05; }},
    {"aiter", aiter_cases, within_a_tenth},
    {"ggml", ggml_cases, [](const auto& a, const auto& e) { return nmse(a, e) <= 5e-4; }},
});

std::vector<PlainOutput> plain_outputs(std::string_view property, const Params& params,
                                       Trial& trial) {
  if (property == "fp8.moe") return plain_moe_outputs(params, trial);
  return property == "fp8.gemm" ? plain_gemm_outputs(params, trial)
                                : plain_quant_outputs(params, trial);
}

/// Throws Failure.
void run(const UsualCheck& check, const UsualCase& usual, Implementation& implementation) {
  Trial trial(implementation, 0, {.interceptor = {.accepts = check.accepts}});
  const std::string_view id = usual.property;
  if (!id.starts_with("fp8.")) return property_named(id).check(usual.params, trial);
  for (const auto& [actual, expected] : plain_outputs(id, usual.params, trial))
    trial.expect_within(actual, expected, {"an output"});
}

/// `bug` is empty for the false alarms.
void print_fp8_row(const std::string& bug, const Property& property, const std::string& variant) {
  constexpr Index kCases = 42;
  ImplementationSpec spec{.options = {{"fp8-variant", variant}}};
  if (!bug.empty()) spec.mutants.push_back(bug);
  Implementation implementation(spec);
  const CasePlan plan(property, implementation.declaration(), {.seed = 1});
  const auto accepted = [](const PlainOutput& output) {
    return within_a_tenth(output.actual, output.expected);
  };
  Index ours = 0;
  Index theirs = 0;
  for (Index index = 0; index < kCases; ++index) {
    const Params params = plan.at(index);
    ours += run_case(property, params, implementation).failure ? 1 : 0;
    Trial trial(implementation, params.seed());
    theirs += std::ranges::all_of(plain_outputs(property.id, params, trial), accepted) ? 0 : 1;
    implementation.release_all();
  }
  fmt::print("| {} | {} | {} | {} |\n", bug.empty() ? "none" : bug, property.id, ours, theirs);
}

void print_fp8_table(const std::string& variant) {
  constexpr auto kRows = std::to_array<std::pair<const char*, const char*>>({
      {"fp8-rms-scale-relabelled", "fp8.rms_quant"},
      {"fp8-reduce-scale-relabelled", "fp8.reduce_rms_quant"},
      {"fp8-residual-after-norm", "fp8.rms_quant"},
      {"fp8-scale-from-neighbour", "fp8.gemm"},
      {"fp8-fn-read-as-fnuz", "fp8.moe"},
      {"fp8-clamp-missing", "fp8.moe"},
      {"mxfp4-scales-unshuffled", "fp8.moe"},
      {"fp8-second-quantization-skipped", "fp8.moe"},
      {"", "fp8.rms_quant"},
      {"", "fp8.moe"},
  });
  fmt::print("| Bug | Property | quantcheck | atol = rtol = 0.1 |\n|-|-|-|-|\n");
  for (const auto& [bug, property] : kRows) print_fp8_row(bug, property_named(property), variant);
}

}  // namespace
}  // namespace qc

int main(int argc, char** argv) try {
  if (argc < 3) {
    throw qc::InputError(
        "usage: quantcheck-usual-checks vllm|aiter|ggml IMPL [BUG], or fp8-table VARIANT");
  }
  if (std::string_view(argv[1]) == "fp8-table") {
    qc::print_fp8_table(argv[2]);
    return 0;
  }
  const qc::UsualCheck& check = qc::find_by_id(qc::kChecks, argv[1], "check");
  qc::Implementation implementation(
      {.name = argv[2], .mutants = {argv + 3, argv + argc}, .timeout_seconds = 10});
  for (const qc::UsualCase& usual : check.cases()) {
    qc::run(check, usual, implementation);
    implementation.release_all();
  }
  return 0;
} catch (const qc::Failure& failure) {
  std::puts(failure.what());
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
