#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "references/formats/checkpoint.hpp"

namespace qc {

/// Where experts are stacked, a projection is a parameter and not a module, and its tensors have no
/// dot: "experts.down_proj" with "weight_scale_inv" is "experts.down_proj_scale_inv", with "blocks"
/// "experts.down_proj_blocks", and with "weight" itself.
std::string stacked_name(std::string_view projection, std::string_view suffix);

/// The tensors of one linear module, such as "model.layers.0.mlp.experts.3.up_proj".
class StoredModule {
 public:
  StoredModule(const Checkpoint& checkpoint, std::string name)
      : checkpoint_(checkpoint), name_(std::move(name)) {}
  /// One expert's slice of a stacked projection, such as "model.layers.0.mlp.experts.down_proj".
  StoredModule(const Checkpoint& checkpoint, std::string name, Index expert)
      : checkpoint_(checkpoint), name_(std::move(name)), expert_(expert) {}

  const Checkpoint& checkpoint() const { return checkpoint_; }
  const std::string& name() const { return name_; }
  /// The name of one of its tensors in the checkpoint.
  std::string full_name(std::string_view suffix) const;
  bool has(std::string_view suffix) const;
  Tensor tensor(std::string_view suffix) const;
  /// Throws InputError unless the tensor is as stated.
  Tensor tensor(std::string_view suffix, DType dtype, const Shape& shape) const;
  [[noreturn]] void reject(std::string_view suffix, const std::string& complaint) const;

 private:
  const Checkpoint& checkpoint_;
  std::string name_;
  std::optional<Index> expert_;
};

}  // namespace qc
