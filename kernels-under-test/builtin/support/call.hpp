// The C interface, in the terms of this implementation.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <quantcheck/plugin.h>

#include "builtin/support/arithmetic.hpp"
#include "builtin/support/tensor.hpp"

namespace builtin {

class Call {
 public:
  explicit Call(qc_call* call) : call_(call) {}

  /// Runs an operation, turning its exceptions into a status.
  static qc_status run(qc_call* call, void (*operation)(Call&));

  /// An input or an output on the device. It is copied back when the operation ends.
  DeviceTensor tensor(const char* name);
  /// A copy on the host of a contiguous input, or of one slice along its first dimension.
  HostTensor copy_of(const char* name, std::optional<int> slice = std::nullopt) const;
  bool has(const char* name) const { return call_->tensor(call_, name) != nullptr; }
  std::int64_t integer(const char* name, std::int64_t fallback) const {
    return call_->integer(call_, name, fallback);
  }
  double real(const char* name, double fallback) const {
    return call_->real(call_, name, fallback);
  }
  std::string text(const char* name) const { return call_->text(call_, name, ""); }

  /// An empty tensor is not given.
  void give(const std::string& name, const DeviceTensor& tensor);
  void fact(const std::string& name, const std::string& value) {
    call_->fact(call_, name.c_str(), value.c_str());
  }

  template <class State>
  void keep(std::unique_ptr<State> state) {
    call_->keep(call_, state.release(), [](void* kept) { delete static_cast<State*>(kept); });
  }
  template <class State>
  State& state() const {
    return *static_cast<State*>(call_->state);
  }

 private:
  const qc_tensor& find(const char* name) const;

  qc_call* call_;
  std::vector<std::pair<const qc_tensor*, DeviceTensor>> mirrored_;
};

/// The variant of this name in a table. Throws, listing the others, if there is none.
template <class Table>
const auto& find_variant(const Table& variants, const std::string& name) {
  std::string known;
  for (const auto& variant : variants) {
    if (variant.name == name) return variant;
    known += fmt::format(" {}", variant.name);
  }
  throw std::invalid_argument(fmt::format("there is no variant '{}'; there are:{}", name, known));
}

class Registry {
 public:
  explicit Registry(qc_registry* registry) : registry_(registry) {}

  template <void (*Operation)(Call&)>
  void offer(const char* name) {
    registry_->offer(registry_, name, [](qc_call* call) { return Call::run(call, Operation); });
  }
  void declare(const char* key, const std::string& value) {
    registry_->declare(registry_, key, value.c_str());
  }
  void declare(const char* key, int value) { declare(key, std::to_string(value)); }
  std::string option(const char* name, const char* fallback) const {
    return registry_->option(registry_, name, fallback);
  }
  const Fp8Variant& fp8_variant() const {
    return find_variant(kFp8Variants, option("fp8-variant", "reciprocal"));
  }

 private:
  qc_registry* registry_;
};

/// A constant of this type adds a folder's operations to the plug-in.
class Family {
 public:
  using Register = void (*)(Registry&);
  explicit Family(Register register_operations) { all().push_back(register_operations); }
  static std::vector<Register>& all();
};

}  // namespace builtin
