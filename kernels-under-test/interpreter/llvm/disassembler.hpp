// LLVM's disassembler. It is opened at run time, so the build needs no part of LLVM.
#pragma once

#include <string>
#include <string_view>

#include "interpreter/object/architecture.hpp"

namespace interpreter {

/// Throws a Stop that says what to install, if LLVM cannot be opened.
void open_llvm();

struct Disassembly {
  std::string text;
  /// 0 if the bytes are no instruction.
  u64 size;
};

/// The instruction at the start of `code`.
Disassembly disassemble(const Architecture& architecture, int lanes, std::string_view code);

}  // namespace interpreter
