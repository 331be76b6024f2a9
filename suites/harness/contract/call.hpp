#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "generators/space/params.hpp"
#include "suites/harness/contract/declaration.hpp"
#include "suites/harness/contract/strided_tensor.hpp"

namespace qc {

/// Names the state that a load operation kept. 0: none.
using Handle = Index;

/// What lies beside each tensor of a call. Guard bands show a stray write, and a stray read whose
/// value is used. An unmapped page shows any read, and so does a sanitizer where nothing lies.
enum class Surround { kGuards, kPageAfter, kPageBefore, kNothing };

/// One request to an implementation.
struct Call {
  struct Argument {
    std::string name;
    /// Empty strides leave the choice to the harness, which pads rows where it may.
    StridedLayout layout;
    /// Nothing for an output.
    std::optional<Tensor> contents;
  };

  explicit Call(std::string name, Handle state = 0) : operation(std::move(name)), handle(state) {}

  Call& set(std::string_view name, Params::Value value) {
    attributes.set(name, std::move(value));
    return *this;
  }
  Call& input(std::string name, const Tensor& tensor, Shape strides = {}) {
    arguments.push_back(
        {std::move(name), {tensor.dtype(), tensor.shape(), std::move(strides)}, tensor});
    return *this;
  }
  Call& output(std::string name, DType dtype, Shape shape, Shape strides = {}) {
    arguments.push_back(
        {std::move(name), {dtype, std::move(shape), std::move(strides)}, std::nullopt});
    return *this;
  }

  std::string operation;
  Handle handle;
  /// Whose "row_strides" apply. Usually the operation's own.
  std::string family{operation.begin(), std::ranges::find(operation, '.')};
  Params attributes;
  std::vector<Argument> arguments;
  Surround surround = Surround::kGuards;
  /// The worker waits a moment after the call, and looks whether its outputs still change.
  bool watched = false;
  /// FP8 outputs start as zeros, and a NaN in one is not taken for poison.
  bool fp8_cleared = false;
};

/// An argument's layout, with the strides that it is sent with.
StridedLayout sent_layout(const Call& call, const Call::Argument& argument,
                          const Declaration& declaration);

/// How often waves have executed each mnemonic on the interpreter.
using InstructionCounts = std::map<std::string, Index>;

/// The answer to a call that succeeded.
struct Reply {
  Handle handle = 0;
  Settings facts;
  /// The outputs that the harness allocated.
  TensorMap outputs;
  /// Those that the implementation allocated. They had no guards.
  std::map<std::string, StridedTensor, std::less<>> given;
  InstructionCounts instructions;
};

}  // namespace qc
