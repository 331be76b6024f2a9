#include "generators/cases/linear/corpus.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "generators/space/case_space.hpp"

namespace qc {
namespace {

constexpr auto kShapesInTier = std::to_array<Index>({4, 16, 32, 40});

/// Up to about this many tokens, making the weights costs more than multiplying by them.
constexpr Index kFreeTokens = 48;

Index cost_of(const Params& params) {
  return (params.size("tokens") + kFreeTokens) * params.size("outputs") * params.size("inputs");
}

bool same_shape(const Params& first, const Params& second) {
  return std::ranges::all_of(std::array{"tokens", "outputs", "inputs"}, [&](const char* name) {
    return first.size(name) == second.size(name);
  });
}

class CorpusSpace final : public ListedSpace {
 public:
  using ListedSpace::ListedSpace;

  std::vector<Params> simpler(const Params& params) const override {
    // The cheapest shape that fills a tile, and the cheapest that does not.
    std::vector<Params> candidates;
    for (const Index tokens : {7, 83}) {
      Params candidate = params;
      candidate.set("tokens", tokens).set("outputs", Index{768}).set("inputs", Index{256});
      if (cost_of(candidate) < cost_of(params)) candidates.push_back(candidate);
    }
    return candidates;
  }
};

}  // namespace

std::vector<Params> corpus_cases() {
  std::multimap<Index, Params> by_cost;
  for (const Index inputs : {256, 1024}) {
    for (const Index outputs : {768, 1024, 2048, 5120, 18944}) {
      for (const Index tokens : {7, 83, 128, 2048}) {
        for (const std::string type : {"q4_k", "q6_k"}) {
          for (const std::string dtype : {"float32", "bfloat16", "float16"}) {
            const Params params{{"type", type},
                                {"dtype", dtype},
                                {"tokens", tokens},
                                {"outputs", outputs},
                                {"inputs", inputs}};
            by_cost.emplace(cost_of(params), params);
          }
        }
      }
    }
  }
  std::vector<Params> cases;
  cases.reserve(by_cost.size());
  for (const auto& [cost, params] : by_cost) cases.push_back(params);
  return cases;
}

MatmulCase corpus_case(const Params& params) {
  return MatmulCase::from(
      Params(params).set("data", kInputKindNames(InputKind::kUniform)).set("seed", Index{0}));
}

std::unique_ptr<CaseSpace> corpus_space(Tier tier,
                                        const std::function<bool(const Params&)>& wanted) {
  std::vector<std::vector<Params>> by_shape;
  for (const Params& params : corpus_cases()) {
    if (!wanted(params)) continue;
    if (by_shape.empty() || !same_shape(by_shape.back().front(), params)) by_shape.emplace_back();
    by_shape.back().push_back(params);
  }
  if (by_shape.empty()) return nullptr;

  // Every shape comes once before any comes again, and neighbours differ in their types.
  const Index shapes = kShapesInTier.at(static_cast<std::size_t>(tier));
  const Index variants = std::ssize(by_shape.front());
  std::vector<ListedSpace::Entry> cases;
  for (Index round = 0; round < variants; ++round) {
    for (Index shape = 0; shape < shapes; ++shape)
      cases.push_back({by_shape[shape][(round + shape) % variants]});
  }
  return std::make_unique<CorpusSpace>(std::move(cases));
}

}  // namespace qc
