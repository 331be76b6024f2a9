// Dense products with GGUF's block-quantized weights, whichever kernel gave them.

#include <algorithm>

#include <fmt/core.h>

#include "generators/cases/linear/corpus.hpp"
#include "generators/space/product_space.hpp"
#include "suites/common/block_products.hpp"
#include "suites/common/real_size_property.hpp"
#include "suites/linear/properties.hpp"

namespace qc {
namespace {

using Sizes = std::vector<Index>;

/// The multiplications that one time-out is meant for. A larger case gets more time.
constexpr Index kWorkInTimeout = Index{1} << 30;

/// In order, without repeats, and all positive.
Sizes distinct(Sizes sizes) {
  std::erase(sizes, 0);
  std::ranges::sort(sizes);
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
  return sizes;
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
  // Some kernels serve a single token alone.
  for (const std::string& type : support.types) {
    combinations.push_back({type + " for one token", [=](const Params& params) {
                              return params.text("type") == type && params.size("tokens") == 1;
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
  for (const std::string& type : support.types) inputs.push_back(3 * block_type(type).values);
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
                    {"inputs", widths(support, distinct(inputs))},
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
  // The blocks are stored in this process, in the call, and in an implementation on the CPU.
  const Index copies = runs_on_cpu(trial.declaration()) ? 3 : 2;
  trial.make_room({.memory = copies * matmul.outputs * matmul.type->row_bytes(matmul.inputs)});
  check_matmul(trial, *matmul.weights(), matmul.input());
}

std::unique_ptr<CaseSpace> declared_corpus(const Scope& scope) {
  scope.declaration.require({"kquant.matmul"});
  const KquantSupport support(scope.declaration);
  auto space = corpus_space(scope.tier, [&](const Params& params) {
    return !support.unsupported(block_type(params.text("type")), params.dtype());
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
  trial.in_new_worker(patient, check);
}

Resizing matmul_resizing(const RealSizes& model, const Scope& scope) {
  const auto changes = [](const LinearSize& linear, Index tokens) {
    return Params{{"tokens", tokens}, {"outputs", linear.outputs}, {"inputs", linear.inputs}};
  };
  return {linear_targets(model, real_token_counts(std::min(scope.tier, Tier::kStandard)), changes),
          {{"tokens", Index{1}}, {"outputs", kFewOutputs}, {"inputs", kSuperBlock}}};
}

}  // namespace

std::vector<Property> block_matmul_properties() {
  const Property matmul{
      .id = "kquant.matmul",
      .summary = "a product is right in whole tiles, in each tail and below a tile",
      .cases = 48,
      .space = matmul_cases,
      .check = matmul_matches};
  return {matmul,
          {.id = "kquant.probes",
           .summary = "one-hot tokens show each single weight",
           .cases = 6,
           .space = probe_cases,
           .check = matmul_matches},
          {.id = "kquant.corpus",
           .summary = "the shapes of real models; the full tier has all 240 cases",
           .cases = kQuickCorpusCases,
           .space = declared_corpus,
           .check = corpus_case_matches},
          gguf_matrix_property(),
          real_size_property({"kquant.real_matmul", matmul,
                              "a product at each size of a real model's linear modules",
                              matmul_resizing, unless_whole_blocks})};
}

}  // namespace qc
