#include "generators/cases/moe/grouped_gemm.hpp"

#include <algorithm>

#include "generators/cases/quantize/quant_case.hpp"

namespace qc {

UnionSpace grouped_gemm_cases(const Fp8Support& support) {
  using Sizes = std::vector<Index>;
  UnionSpace space;
  space.add_part({}, {{"rows", Sizes{1, 6}},
                      {"experts", Sizes{1, 5}},
                      {"groups", Sizes{1, 2}},
                      {"blocks", Sizes{1, 2}},
                      {"fp8_type", support.fp8_types},
                      {"dtype", support.dtypes}});
  space.add_edge("several rows, experts, groups and blocks", [](const Params& params) {
    return std::min({params.size("rows"), params.size("experts"), params.size("groups"),
                     params.size("blocks")}) > 1;
  });
  return space;
}

GroupedGemmData::GroupedGemmData(const Params& params) {
  const Random random(params.seed());
  const DType fp8_type = fp8_type_named(params.text("fp8_type"));
  const Index width = params.size("groups") * kGemmBlock;
  const Index count = params.size("experts");
  input = make_gemm_input(fp8_type, params.size("rows"), width, false, random.fork("input"));
  for (Index expert = 0; expert < count; ++expert) {
    experts.push_back(make_gemm_weights(fp8_type, params.size("blocks") * kGemmBlock, width,
                                        random.fork("expert", expert)));
  }
  Random routing = random.fork("routing");
  for (Index row = 0; row < params.size("rows"); ++row)
    expert_of_row.push_back(row == 0 ? count - 1 : routing.below(count));
}

}  // namespace qc
