// The mistakes that are tried on a wrong product with block-quantized weights.
// What each function is given must outlive what it returns.
#pragma once

#include "suites/common/block_products.hpp"

namespace qc {

Suspects matmul_suspects(const KquantSupport& support, DType dtype, const Estimates& x,
                         const BlockMatrix& weights);
Suspects matmul_id_suspects(const KquantSupport& support, DType dtype, const Estimates& x,
                            const BlockStack& weights, const Grid<Index>& expert_ids);
Suspects experts_suspects(const KquantReference& reference, const Estimates& x,
                          const BlockExperts& weights, const Routing& routing);

}  // namespace qc
