// Names for people: of kernels, and of places in their source.
#pragma once

#include <string>
#include <string_view>

#include "interpreter/base.hpp"

namespace interpreter {

std::string demangled(const std::string& name);

/// Such as "dot.hpp:12, inlined at gemm.hip:80", for an address of a code object. It is empty
/// without debug information, or without llvm-symbolizer.
std::string source_line(std::string_view code_object, u64 address);

}  // namespace interpreter
