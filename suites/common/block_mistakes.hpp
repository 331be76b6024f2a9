// The mistakes that are tried on a wrong product with block-quantized weights.
// What each function is given must outlive what it returns.
#pragma once

#include "suites/common/block_products.hpp"

namespace qc {

Hypotheses matmul_hypotheses(const KquantSupport& support, DType dtype, const Estimates& x,
                             const BlockMatrix& weights);
Hypotheses matmul_id_hypotheses(const KquantSupport& support, DType dtype, const Estimates& x,
                                const BlockStack& weights, const Grid<Index>& expert_ids);
Hypotheses experts_hypotheses(const KquantReference& reference, const Estimates& x,
                              const BlockExperts& weights, const Routing& routing);

}  // namespace qc
