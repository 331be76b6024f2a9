// All of a model but its linear weights: what real tools need before they will load it.
#pragma once

#include "generators/model/structure.hpp"
#include "generators/space/random.hpp"
#include "references/base/json.hpp"

namespace qc {

/// config.json, without `quantization_config`.
Json model_config(const ModelShape& shape, DType dtype);

/// Embeddings, norms and biases. Biases are zero, so a module's output is that of its weights.
TensorMap other_tensors(const ModelShape& shape, const std::vector<ModelModule>& modules,
                        DType dtype, const Random& random);

}  // namespace qc
