#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "references/formats/checkpoint.hpp"
#include "references/formats/layouts/decoder.hpp"

namespace qc {

/// The tensors of one MoE block, with an account of which have been read. Names are those within
/// the block, and one that begins with "../" is within its layer. All failures are InputErrors.
class StoredBlock {
 public:
  StoredBlock(const Checkpoint& checkpoint, Index layer);

  /// The layers of the language model that have routed experts, in order.
  static std::vector<Index> layers_in(const Checkpoint& checkpoint);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  /// Such as "model.layers.0.mlp".
  const std::string& name() const { return name_; }
  std::string full_name(std::string_view name) const;
  /// A tensor or a module has this name.
  bool has(std::string_view name) const;
  /// The first of these names that it has, or else the first. Spaces part them.
  std::string_view first_of(std::string_view names) const;

  /// A linear module, or a bare float matrix that is stored inputs first.
  DecodedModule matrix(std::string_view name);
  /// One of `count` matrices that are stacked under this name.
  DecodedModule slice(std::string_view name, Index expert, Index count, bool inputs_first = false);
  /// A tensor of exactly `count` floats.
  std::vector<double> values(std::string_view name, Index count);
  /// Accounts for the tensors under this name that have no elements.
  void skip_empty(std::string_view name);

  /// The full names of the tensors that have not been read.
  std::vector<std::string> unread() const;
  /// Whether a full name is one of these within the block, or of a tensor under one of them.
  bool is_among(std::string_view names, const std::string& tensor) const;
  [[noreturn]] void reject_unread(const std::string& tensor) const;

 private:
  Tensor floats(const std::string& tensor);

  const Checkpoint& checkpoint_;
  std::string name_;
  /// Such as "model.layers.0".
  std::string layer_;
  std::set<std::string> read_;
};

}  // namespace qc
