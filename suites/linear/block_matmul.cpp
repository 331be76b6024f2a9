// The numbers, whichever kernel gave them.

#include <algorithm>

#include <fmt/core.h>

#include "generators/cases/linear/corpus.hpp"
#include "generators/cases/moe/data.hpp"
#include "generators/space/union_space.hpp"
#include "suites/common/kquant_properties.hpp"
#include "suites/common/block_products.hpp"

namespace qc {
namespace {

using Sizes = std::vector<Index>;

/// Fewer outputs might all lie within their bounds of zero.
constexpr Index kLeastCells = 12;
/// The multiplications that one time-out is meant for. A larger case gets more time.
constexpr Index kWorkInTimeout = Index{1} << 30;

/// In order, without repeats, and all positive.
Sizes distinct(Sizes sizes) {
  std::erase(sizes, 0);
  std::ranges::sort(sizes);
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
  return sizes;
}

/// Those of the sizes that are whole blocks of some declared type.
Sizes widths(const KquantSupport& support, Sizes sizes) {
  std::erase_if(sizes, [&](Index size) {
    return std::ranges::none_of(
        support.types, [&](const std::string& id) { return size % block_type(id).values == 0; });
  });
  return sizes;
}

bool whole_blocks(const Params& params) {
  return params.size("inputs") % block_type(params.text("type")).values == 0;
}

std::string tiling_of(const Params& params, const KquantSupport& support) {
  const Index tokens = params.size("tokens");
  const Index outputs = params.size("outputs");
  if (tokens < support.tile_m || outputs < support.tile_n) return "below a tile";
  const bool token_tail = tokens % support.tile_m != 0;
  if (outputs % support.tile_n != 0) return token_tail ? "with both tails" : "with an output tail";
  return token_tail ? "with a token tail" : "in whole tiles";
}

/// Each type, of weights and of outputs, may have a kernel of its own for each kind of tail.
std::vector<UnionSpace::Edge> tilings(const KquantSupport& support) {
  Words kinds{"in whole tiles"};
  if (support.tile_m > 1) kinds.emplace_back("with a token tail");
  if (support.tile_n > 1) kinds.emplace_back("with an output tail");
  if (kinds.size() == 3) kinds.emplace_back("with both tails");
  if (kinds.size() > 1) kinds.emplace_back("below a tile");

  std::vector<UnionSpace::Edge> combinations;
  const auto add = [&](const char* name, const std::string& value) {
    for (const std::string& kind : kinds) {
      combinations.push_back({fmt::format("{} {}", value, kind), [=](const Params& params) {
                                return params.text(name) == value &&
                                       tiling_of(params, support) == kind;
                              }});
    }
  };
  for (const std::string& type : support.types) add("type", type);
  for (const DType dtype : support.dtypes) add("dtype", std::string(name_of(dtype)));

  // Kernels for few tokens unroll their loop over a row. No such step divides these rows.
  for (const std::string& type : support.types) {
    combinations.push_back(
        {type + " for few tokens, in an odd number of blocks", [=](const Params& params) {
           const Index blocks = params.size("inputs") / block_type(type).values;
           return params.text("type") == type && params.size("tokens") <= 2 && blocks > 1 &&
                  blocks % 2 == 1;
         }});
  }
  return combinations;
}

std::unique_ptr<CaseSpace> matmul_cases(const Scope& scope) {
  scope.declaration.require({"kquant.matmul"});
  const KquantSupport support(scope.declaration);
  const Index m = support.tile_m;
  const Index n = support.tile_n;
  Sizes tokens{1, 2, m - 1, m, m + 1, 2 * m, 2 * m + 5, 17};
  Sizes outputs{1, n - 1, n, n + 1, 3 * n, 3 * n + 2, 5 * n, 50};
  Sizes inputs{32, 96, 256, 288, 512, 768};
  if (scope.tier > Tier::kQuick) {
    tokens.insert(tokens.end(), {8, 9, 8 * m + 1});
    outputs.push_back(16 * n + 1);
    inputs.push_back(4352);
  }
  return std::make_unique<UnionSpace>(
      ProductSpace({{"type", support.types},
                    {"dtype", support.dtypes},
                    {"tokens", distinct(tokens)},
                    {"outputs", distinct(outputs)},
                    {"inputs", widths(support, inputs)},
                    {"data", Words{"on-grid", "dense", "uneven", "uniform"}}},
                   [](const Params& params) {
                     return whole_blocks(params) &&
                            params.size("tokens") * params.size("outputs") >= kLeastCells;
                   }),
      tilings(support));
}

std::unique_ptr<CaseSpace> probe_cases(const Scope& scope) {
  scope.declaration.require({"kquant.matmul"});
  const KquantSupport support(scope.declaration);
  return std::make_unique<ProductSpace>(
      std::vector<ProductSpace::Axis>{{"type", support.types},
                                      {"dtype", support.dtypes},
                                      {"outputs", Sizes{support.tile_n + 1}},
                                      {"inputs", Sizes{256, 512}},
                                      {"data", Words{"one-hot"}}});
}

void matmul_matches(const Params& params, Trial& trial) {
  const MatmulCase matmul = MatmulCase::from(params);
  check_matmul(trial, *matmul.weights(), matmul.input());
}

Routing routing_of(const Params& params) {
  if (params.size("top_k") > params.size("experts"))
    throw InputError("the parameter 'top_k' is above 'experts'");
  return make_routing(RoutingKind::kRandom, params.size("tokens"), params.size("experts"),
                      params.size("top_k"), Random(params.seed()).fork("routing"));
}

std::unique_ptr<CaseSpace> routed_cases(const KquantSupport& support,
                                        std::vector<ProductSpace::Axis> axes,
                                        const ProductSpace::Filter& valid) {
  axes.emplace_back("dtype", support.dtypes);
  axes.emplace_back("tokens", Sizes{1, 5, 2 * support.tile_m + 5});
  axes.emplace_back("experts", Sizes{1, 2, 5});
  axes.emplace_back("top_k", Sizes{1, 2, 3});
  std::vector<UnionSpace::Edge> full_tiles;
  full_tiles.reserve(support.types.size());
  for (const std::string& type : support.types) {
    full_tiles.push_back({type + " with a tile of slots for an expert", [=](const Params& params) {
                            return params.text("type") == type && params.size("experts") > 1 &&
                                   params.size("tokens") * params.size("top_k") >=
                                       support.tile_m * params.size("experts");
                          }});
  }
  return std::make_unique<UnionSpace>(
      ProductSpace(std::move(axes),
                   [=](const Params& params) {
                     return params.size("top_k") <= params.size("experts") && valid(params);
                   }),
      std::move(full_tiles));
}

std::unique_ptr<CaseSpace> matmul_id_cases(const Scope& scope) {
  scope.declaration.require({"kquant.matmul_id"});
  const KquantSupport support(scope.declaration);
  const Index n = ceil_div(kLeastCells, support.tile_n) * support.tile_n;
  return routed_cases(support,
                      {{"type", support.types},
                       {"outputs", Sizes{n, 3 * n + 2}},
                       {"inputs", widths(support, {96, 256, 512})},
                       {"data", Words{"on-grid", "dense"}},
                       {"row_for_each_slot", std::vector{false, true}}},
                      whole_blocks);
}

void matmul_id_matches(const Params& params, Trial& trial) {
  MatmulCase matmul = MatmulCase::from(params);
  if (params.flag("row_for_each_slot")) matmul.tokens *= params.size("top_k");
  check_matmul_id(trial, matmul.stacked_weights(params.size("experts")), matmul.input(),
                  routing_of(params).experts);
}

std::unique_ptr<CaseSpace> experts_cases(const Scope& scope) {
  scope.declaration.require({"kquant.experts"});
  const KquantSupport support(scope.declaration);
  const Sizes sizes =
      widths(support, scope.tier == Tier::kQuick ? Sizes{96, 256} : Sizes{96, 256, 512});
  return routed_cases(
      support,
      {{"type", support.types},
       {"down_type", support.types},
       {"hidden", sizes},
       {"intermediate", sizes}},
      [](const Params& params) {
        return params.size("hidden") % block_type(params.text("type")).values == 0 &&
               params.size("intermediate") % block_type(params.text("down_type")).values == 0;
      });
}

void experts_match(const Params& params, Trial& trial) {
  const Random random(params.seed());
  const Index hidden = params.size("hidden");
  const Index units = params.size("intermediate");
  const BlockType& type = generated_block_type(params.text("type"));
  const BlockType& down_type = generated_block_type(params.text("down_type"));
  BlockExperts weights;
  for (Index expert = 0; expert < params.size("experts"); ++expert) {
    weights.gate.push_back(make_blocks(type, units, hidden, random.fork("gate", expert)));
    weights.up.push_back(make_blocks(type, units, hidden, random.fork("up", expert)));
    weights.down.push_back(make_blocks(down_type, hidden, units, random.fork("down", expert)));
  }
  // On the grid, the first quantization is exact, which leaves the bound to the second.
  const Tensor input = make_input(InputKind::kOnGrid, params.dtype(), params.size("tokens"), hidden,
                                  random.fork("input"));
  check_experts(trial, weights, input, routing_of(params));
}

std::unique_ptr<CaseSpace> declared_corpus(const Scope& scope) {
  scope.declaration.require({"kquant.matmul"});
  const KquantSupport support(scope.declaration);
  auto space = corpus_space(scope.tier, [&](const Params& params) {
    return !support.objection_to(block_type(params.text("type")), params.dtype());
  });
  if (!space) throw Skip("neither q4_k nor q6_k is declared");
  return space;
}

void corpus_case_matches(const Params& params, Trial& trial) {
  const MatmulCase matmul = corpus_case(params);
  const auto check = [&](Trial& on) { check_matmul(on, *matmul.weights(), matmul.input()); };
  const Index timeouts = ceil_div(matmul.tokens * matmul.outputs * matmul.inputs, kWorkInTimeout);
  if (timeouts == 1) return check(trial);
  ImplementationSpec patient = trial.spec();
  patient.timeout_seconds *= static_cast<double>(timeouts);
  check_in_new_worker(trial, patient, params, check);
}

}  // namespace

std::vector<Property> kquant_output_properties() {
  return {
      {"kquant.matmul", "a product is right in whole tiles, in each tail and below a tile", 48,
       matmul_cases, matmul_matches},
      {"kquant.probes", "one-hot tokens show each single weight", 6, probe_cases, matmul_matches},
      {"kquant.matmul_id", "each slot is multiplied by its own expert's matrix", 24,
       matmul_id_cases, matmul_id_matches},
      {"kquant.experts", "stacked experts give the reference's output, up to the top-k sum", 12,
       experts_cases, experts_match},
      {"kquant.corpus", "the shapes of real models; the full tier has all 240 cases",
       kQuickCorpusCases, declared_corpus, corpus_case_matches},
  };
}

}  // namespace qc
