// Weights that come with a call, and not from a checkpoint.
#pragma once

#include <optional>
#include <string>

#include "builtin/loader/checkpoint.hpp"
#include "builtin/loader/scheme.hpp"
#include "builtin/support/call.hpp"

namespace builtin {

/// The names of the layouts that a linear module can be read in, separated by spaces.
std::string unpacked_layouts();
std::string checkpoint_layouts();

class CallWeights final : public TensorStore {
 public:
  explicit CallWeights(const Call& call) : call_(call) {}

  /// What the attributes describe. Nothing for float weights. Refuses what cannot be read.
  std::optional<Scheme> scheme() const;

  bool has(const std::string& name) const override { return call_.has(name.c_str()); }
  using TensorStore::read;
  HostTensor read(const std::string& name, std::optional<int> slice) override {
    return call_.copy_of(name.c_str(), slice);
  }

 private:
  const Call& call_;
};

}  // namespace builtin
