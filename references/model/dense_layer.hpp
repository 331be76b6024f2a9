// The linear modules of a checkpoint's language model that are not routed experts.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "references/formats/checkpoint.hpp"
#include "references/model/modules.hpp"

namespace qc {

/// The N of "PARENTS.layers.N.REST", if those parents are the language model.
std::optional<Index> language_layer_of(std::string_view name);
/// The type of the model's activations. Throws InputError for one that they cannot have.
DType float_type_of(const Checkpoint& checkpoint);

/// The full names of the projections of attention and of the feed-forward blocks, in sorted order.
std::vector<std::string> dense_modules_in(const Checkpoint& checkpoint);

struct DenseModule {
  /// Throws InputError unless each tensor under the name was read, and the quantization config is
  /// understood.
  DenseModule(const Checkpoint& checkpoint, const std::string& name);

  /// With a float input.
  Linear layer;
  /// With the activations that the config asks for.
  Scheme scheme;
  InputScale input_scale;
  /// As they are stored, by suffix.
  TensorMap tensors;
};

}  // namespace qc
