#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "references/formats/checkpoint.hpp"
#include "references/formats/scheme.hpp"
#include "references/formats/weight_matrix.hpp"

namespace qc {

/// The tensors of one linear module, such as "model.layers.0.mlp.experts.3.up_proj".
class StoredModule {
 public:
  StoredModule(const Checkpoint& checkpoint, std::string name)
      : checkpoint_(checkpoint), name_(std::move(name)) {}

  const Checkpoint& checkpoint() const { return checkpoint_; }
  bool has(std::string_view suffix) const;
  const Tensor& tensor(std::string_view suffix) const;
  /// These throw InputError unless the tensor is as stated.
  const Tensor& tensor(std::string_view suffix, DType dtype, const Shape& shape) const;
  const Tensor& float_tensor(std::string_view suffix, const Shape& shape) const;
  [[noreturn]] void reject(std::string_view suffix, const std::string& complaint) const;

 private:
  std::string full_name(std::string_view suffix) const;

  const Checkpoint& checkpoint_;
  std::string name_;
};

struct DecodedModule {
  Scheme scheme;
  SharedWeights weights;
};

/// Reads a module by what is on disk, never by matching its name against the config: name
/// matching is what implementations get wrong. Throws InputError.
DecodedModule decode_module(const StoredModule& module);

// One decoder for each layout, listed in decoder.cpp. It gives nothing for another layout's module.
std::optional<DecodedModule> decode_pack_quantized(const StoredModule& module);

}  // namespace qc
