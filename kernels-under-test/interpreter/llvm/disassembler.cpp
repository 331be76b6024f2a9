#include "interpreter/llvm/disassembler.hpp"

#include <cstdlib>
#include <map>

#include <dlfcn.h>

namespace interpreter {
namespace {

/// One major version, because the text of instructions differs between them.
constexpr const char* kLibrary = "libLLVM.so.22.1";

/// The functions of llvm-c/Disassembler.h.
struct Llvm {
  void* (*create)(const char* triple, const char* processor, const char* features, void* user,
                  int tag_type, void* operand_callback, void* symbol_callback);
  std::size_t (*disassemble)(void* context, const void* bytes, u64 size, u64 address, char* text,
                             std::size_t text_size);
};

[[noreturn]] void cannot_open() {
  const char* reason = dlerror();
  throw Stop(QC_INTERPRETER_UNSUPPORTED,
             std::string("the interpreter needs LLVM 22 to decode instructions: install libllvm22, "
                         "or set QUANTCHECK_LLVM to the path of its libLLVM (") +
                 (reason != nullptr ? reason : kLibrary) + ")");
}

template <class Function>
void look_up(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) cannot_open();
}

Llvm opened() {
  // The process may hold another LLVM, such as Triton's, which this one must not call. A sanitizer
  // forbids RTLD_DEEPBIND.
  const bool sanitized = dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr;
  const char* chosen = std::getenv("QUANTCHECK_LLVM");
  void* library = dlopen(chosen != nullptr ? chosen : kLibrary,
                         RTLD_LAZY | RTLD_LOCAL | (sanitized ? 0 : RTLD_DEEPBIND));
  if (library == nullptr) cannot_open();
  for (const char* name : {"LLVMInitializeAMDGPUTargetInfo", "LLVMInitializeAMDGPUTargetMC",
                           "LLVMInitializeAMDGPUDisassembler"}) {
    void (*initialize)() = nullptr;
    look_up(library, name, initialize);
    initialize();
  }
  Llvm functions{};
  look_up(library, "LLVMCreateDisasmCPUFeatures", functions.create);
  look_up(library, "LLVMDisasmInstruction", functions.disassemble);
  return functions;
}

const Llvm& llvm() {
  static const Llvm functions = opened();
  return functions;
}

void* context_for(const Architecture& architecture, int lanes) {
  static auto& contexts = *new std::map<std::pair<u32, int>, void*>;
  void*& context = contexts[{architecture.machine, lanes}];
  if (context == nullptr) {
    // Without real-true16, LLVM drops the choice of a register's half from 16-bit instructions.
    const char* features = architecture.is_cdna() ? ""
                           : lanes == 32          ? "+real-true16,+wavefrontsize32"
                                                  : "+real-true16,+wavefrontsize64";
    context = llvm().create("amdgcn-amd-amdhsa", architecture.name, features, nullptr, 0, nullptr,
                            nullptr);
    if (context == nullptr) cannot_open();
  }
  return context;
}

}  // namespace

void open_llvm() {
  llvm();
}

Disassembly disassemble(const Architecture& architecture, int lanes, std::string_view code) {
  char text[512] = "";
  const u64 size = llvm().disassemble(context_for(architecture, lanes), code.data(), code.size(), 0,
                                      text, sizeof text);
  return {text + std::strspn(text, " \t"), size};
}

}  // namespace interpreter
