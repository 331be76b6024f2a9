// The note in which a code object lists its kernels and their arguments.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "interpreter/base.hpp"

namespace interpreter {

struct Argument {
  /// Such as `by_value`. The runtime fills those that start with `hidden_`.
  std::string kind;
  u32 offset = 0, size = 0;
};

struct KernelMetadata {
  std::string name, descriptor_symbol;
  std::vector<Argument> arguments;
  u32 argument_bytes = 0, most_threads = 1024;
};

/// Reads the MessagePack of an NT_AMDGPU_METADATA note. Throws BadCodeObject.
std::vector<KernelMetadata> read_metadata(std::string_view note);

}  // namespace interpreter
