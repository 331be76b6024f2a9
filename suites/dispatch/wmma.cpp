// Which kernel is chosen. A fast path can be absent while every number is right.

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "generators/cases/dispatch/architectures.hpp"
#include "generators/space/product_space.hpp"
#include "suites/dispatch/properties.hpp"
#include "suites/dispatch/wmma_policy.hpp"

namespace qc {
namespace {

using Sizes = std::vector<Index>;

/// Each is a fact of kquant.admits, and has its list in kquant.GATE_archs.
Words declared_gates(const Declaration& declaration) {
  Words gates{"matmul", "attention"};
  std::erase_if(gates, [&](const std::string& gate) {
    return declaration.words("kquant." + gate + "_archs").empty();
  });
  return gates;
}

ArchitectureName name_in(const Params& params) {
  return {params.text("stem"), kSuffixKindNames.parse(params.text("suffix")),
          Random(params.seed())};
}

std::unique_ptr<CaseSpace> admission_cases(const Scope& scope) {
  scope.declaration.require({"kquant.admits"});
  Words declared;
  for (const std::string& gate : declared_gates(scope.declaration)) {
    for (const std::string& entry : scope.declaration.words("kquant." + gate + "_archs"))
      declared.push_back(entry);
  }
  if (declared.empty()) throw Skip("no gate's architectures are declared");
  Words suffixes;
  for (int kind = 0; kind <= static_cast<int>(SuffixKind::kRepeatedFeature); ++kind)
    suffixes.push_back(kSuffixKindNames(static_cast<SuffixKind>(kind)));

  // Every stem bare, and every kind of suffix on each stem that some gate admits.
  const Words stems = stems_around(declared);
  std::vector<UnionSpace::Edge> combinations;
  for (const std::string& stem : stems) {
    const bool admitted = ArchitectureName(stem, SuffixKind::kNone, Random(0)).is_in(declared);
    for (const std::string& suffix : admitted ? suffixes : Words{suffixes.front()}) {
      combinations.push_back({fmt::format("'{}' with {}", stem, suffix), [=](const Params& params) {
                                return params.text("stem") == stem &&
                                       params.text("suffix") == suffix;
                              }});
    }
  }
  return std::make_unique<UnionSpace>(ProductSpace({{"stem", stems}, {"suffix", suffixes}}),
                                      std::move(combinations));
}

void gates_follow_declaration(const Params& params, Trial& trial) {
  const ArchitectureName name = name_in(params);
  Settings facts = trial.invoke(Call("kquant.admits").set("arch", name.text)).facts;
  for (const std::string& gate : declared_gates(trial.declaration())) {
    const std::string key = "kquant." + gate + "_archs";
    const std::string& answer = facts[gate];
    const bool admitted = name.is_in(trial.declaration().words(key));
    trial.record(ExpectedFact{gate, admitted ? "1" : "0"});
    trial.expect(answer == "0" || answer == "1", FailureKind::kError,
                 fmt::format("the fact {} is '{}', and should be 0 or 1", gate, answer));
    trial.expect((answer == "1") == admitted, FailureKind::kWrongChoice,
                 fmt::format("the {} gate {} '{}', though {} is '{}'", gate,
                             answer == "1" ? "admits" : "turns away", name.text, key,
                             trial.declaration().text(key)));
  }
}

std::unique_ptr<CaseSpace> dispatch_cases(const Scope& scope) {
  const WmmaPolicy policy(scope.declaration);
  const KquantSupport support(scope.declaration);
  const auto beside = [](Index tile) {
    Sizes sizes{tile, 2 * tile + 5};
    if (tile > 2) sizes.insert(sizes.begin(), tile - 1);
    if (tile > 1) sizes.insert(sizes.begin(), 1);
    return sizes;
  };
  // For each kernel, the least product that takes it, and one step below in each direction.
  std::vector<UnionSpace::Edge> thresholds;
  for (const std::string& type : policy.types()) {
    for (const auto& [tokens, outputs] :
         {std::pair(support.tile_m, support.tile_n), std::pair(support.tile_m - 1, support.tile_n),
          std::pair(support.tile_m, support.tile_n - 1)}) {
      if (tokens == 0 || outputs == 0) continue;
      thresholds.push_back(
          {fmt::format("{} at {} by {}", type, tokens, outputs), [=](const Params& params) {
             return params.text("type") == type && params.size("tokens") == tokens &&
                    params.size("outputs") == outputs;
           }});
    }
  }
  return std::make_unique<UnionSpace>(ProductSpace({{"type", support.types},
                                                    {"dtype", support.dtypes},
                                                    {"tokens", beside(support.tile_m)},
                                                    {"outputs", beside(support.tile_n)},
                                                    {"inputs", Sizes{256}}}),
                                      std::move(thresholds));
}

/// Only the counters are judged, so that a report tells a wrong choice from a missing launch.
void counters_follow_declaration(const Params& params, Trial& trial) {
  const MatmulCase matmul = MatmulCase::from(params);
  WmmaPolicy(trial.declaration())
      .expect_launches(trial, *matmul.type, matmul.tokens, matmul.outputs, [&] {
        try {
          call_matmul(trial, *matmul.weights(), matmul.input());
        } catch (const Failure& failure) {
          if (failure.kind != FailureKind::kUnwrittenOutput) throw;
          trial.note("the output was not all written, which counters cannot show");
        }
      });
}

/// The numbers come first: a wrong choice is then known to have left them right.
void check_output_and_counters(Trial& trial, const ImplementationSpec& spec, const Params& params) {
  // One token, a few, and both sides of the tile take different kernels.
  const Index tile = KquantSupport(trial.declaration()).tile_m;
  std::set<Index> batches{params.size("tokens")};
  if (params.has("sweep") && params.flag("sweep"))
    batches.insert({1, 2, 8, 9, std::max<Index>(tile - 1, 1), std::max<Index>(tile, 1), tile + 1,
                    4 * tile + 1});
  trial.in_new_worker(spec, [&](Trial& other) {
    for (const Index tokens : batches) {
      const MatmulCase matmul = MatmulCase::from(Params(params).set("tokens", tokens));
      WmmaPolicy(other.declaration())
          .expect_launches(other, *matmul.type, matmul.tokens, matmul.outputs,
                           [&] { check_matmul(other, *matmul.weights(), matmul.input()); });
    }
  });
}

/// Whole tiles and both tails.
std::vector<ProductSpace::Axis> prefill_axes(const Declaration& declaration) {
  const KquantSupport support(declaration);
  return {{"type", WmmaPolicy(declaration).types()},
          {"dtype", support.dtypes},
          {"tokens", Sizes{2 * support.tile_m + 5}},
          {"outputs", Sizes{3 * support.tile_n + 2}},
          {"inputs", Sizes{512}},
          {"sweep", std::vector{true}}};
}

ImplementationSpec forced_scalar(const Declaration& declaration, const ImplementationSpec& spec) {
  const std::optional<ImplementationSpec> forced = WmmaPolicy(declaration).forced_scalar(spec);
  if (!forced) throw Skip("kquant.scalar_switch is not declared");
  return *forced;
}

std::unique_ptr<CaseSpace> switch_cases(const Scope& scope) {
  forced_scalar(scope.declaration, {});
  if (!WmmaPolicy(scope.declaration).admits_device())
    throw Skip("this device has no WMMA path to switch off");
  return std::make_unique<ProductSpace>(prefill_axes(scope.declaration));
}

void switch_forces_scalar(const Params& params, Trial& trial) {
  check_output_and_counters(trial, forced_scalar(trial.declaration(), trial.spec()), params);
}

Words emulated_architectures(const Declaration& declaration) {
  Words architectures = declaration.words("kquant.emulates");
  if (architectures.empty()) throw Skip("kquant.emulates is not declared");
  return architectures;
}

std::unique_ptr<CaseSpace> architecture_cases(const Scope& scope) {
  std::vector<ProductSpace::Axis> axes = prefill_axes(scope.declaration);
  const Words architectures = emulated_architectures(scope.declaration);
  axes.emplace(axes.begin(), "arch", architectures);
  std::vector<UnionSpace::Edge> kernels;
  const WmmaPolicy policy(scope.declaration);
  for (const std::string& architecture : architectures) {
    for (const std::string& type : policy.types()) {
      kernels.push_back({fmt::format("{} on {}", type, architecture), [=](const Params& params) {
                           return params.text("arch") == architecture &&
                                  params.text("type") == type;
                         }});
    }
  }
  return std::make_unique<UnionSpace>(ProductSpace(std::move(axes)), std::move(kernels));
}

void holds_on_architecture(const Params& params, Trial& trial) {
  emulated_architectures(trial.declaration());
  ImplementationSpec posed = trial.spec();
  posed.options["arch"] = params.text("arch");
  check_output_and_counters(trial, posed, params);
}

}  // namespace

std::vector<Property> kquant_dispatch_properties() {
  return {
      {.id = "kquant.admission",
       .summary = "each gate admits the declared architectures, and no other name",
       .cases = 64,
       .space = admission_cases,
       .check = gates_follow_declaration},
      {.id = "kquant.dispatch",
       .summary = "WMMA is launched for a product that fills a tile, and for no other",
       .cases = 24,
       .space = dispatch_cases,
       .check = counters_follow_declaration},
      {.id = "kquant.scalar_switch",
       .summary = "with the switch set, a second process is right without WMMA",
       .cases = 2,
       .space = switch_cases,
       .check = switch_forces_scalar},
      {.id = "kquant.architectures",
       .summary = "numbers and launches are right on each emulated architecture",
       .cases = 4,
       .space = architecture_cases,
       .check = holds_on_architecture},
  };
}

}  // namespace qc
