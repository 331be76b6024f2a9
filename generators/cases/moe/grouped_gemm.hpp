// The cases of the GEMM that gives each row an expert of its own.
#pragma once

#include <vector>

#include "generators/cases/linear/gemm_data.hpp"
#include "generators/cases/quantize/support.hpp"
#include "generators/space/product_space.hpp"

namespace qc {

inline constexpr std::string_view kGroupedGemm = "fp8.grouped_gemm";

UnionSpace grouped_gemm_cases(const Fp8Support& support);

/// A function of the parameters alone, which saved cases depend on.
struct GroupedGemmData {
  explicit GroupedGemmData(const Params& params);

  BlockScaled input;
  std::vector<BlockScaled> experts;
  /// One for each row. The first row has the last expert, whose weights lie furthest out.
  std::vector<Index> expert_of_row;
};

}  // namespace qc
