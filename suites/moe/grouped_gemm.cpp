// The block-scaled GEMM over a stack of experts.

#include "generators/cases/moe/grouped_gemm.hpp"

#include <algorithm>

#include "suites/common/fp8_support.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

Tensor stacked(const std::vector<BlockScaled>& experts, Tensor BlockScaled::* part) {
  std::vector<Tensor> parts(experts.size());
  std::ranges::transform(experts, parts.begin(), part);
  return stack(parts);
}

void check(const Params& params, Trial& trial) {
  trial.declaration().require({kGroupedGemm});
  const auto [input, experts, expert_of_row] = GroupedGemmData(params);
  const Index rows = std::ssize(expert_of_row);
  const Grid<double> values = input.dequantize();
  Estimates expected(rows, experts.front().codes.shape()[0]);
  for (Index expert = 0; expert < std::ssize(experts); ++expert) {
    if (std::ranges::count(expert_of_row, expert) == 0) continue;
    const Estimates products = block_scaled_product(exactly(values), *experts[expert].values(),
                                                    params.dtype(), trial.declaration());
    for (Index row = 0; row < rows; ++row) {
      if (expert_of_row[row] == expert)
        std::ranges::copy(products.row(row), expected.row(row).begin());
    }
  }

  const std::vector<std::int32_t> ids(expert_of_row.begin(), expert_of_row.end());
  Call call{std::string(kGroupedGemm)};
  call.input("input", input.codes)
      .input("input_scales", input.scales)
      .input("weight", stacked(experts, &BlockScaled::codes))
      .input("weight_scales", stacked(experts, &BlockScaled::scales))
      .input("expert_ids", Tensor::from_bits(DType::kI32, {rows}, std::span(ids)))
      .output("output", params.dtype(), {rows, expected.cols()});
  trial.expect_within(trial.invoke(call).outputs.at("output").to_grid(), expected,
                      {"output", "row", "output"});
}

std::unique_ptr<CaseSpace> cases(const Scope& scope) {
  return std::make_unique<UnionSpace>(
      grouped_gemm_cases(fp8_support(scope.declaration, kGroupedGemm)));
}

}  // namespace

Property fp8_grouped_gemm_property() {
  return {.id = std::string(kGroupedGemm),
          .summary = "the block-scaled GEMM, with an expert for each row",
          .cases = 8,
          .space = cases,
          .check = check};
}

}  // namespace qc
