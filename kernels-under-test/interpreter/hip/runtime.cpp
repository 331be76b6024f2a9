#include "interpreter/hip/runtime.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <dlfcn.h>

#include "interpreter/llvm/disassembler.hpp"
#include "interpreter/llvm/source_line.hpp"
#include "interpreter/object/bundle.hpp"
#include "interpreter/object/bytes.hpp"

namespace interpreter::hip {
namespace {

constexpr const char* kSonames[] = {"libamdhip64.so", "libamdhip64.so.5", "libamdhip64.so.6",
                                    "libamdhip64.so.7"};

[[noreturn]] void cannot_start(const std::string& reason) {
  throw Stop(QC_INTERPRETER_UNSUPPORTED, reason);
}

/// Loads the empty libraries beside this one, which have HIP's sonames and depend on this one. The
/// dynamic linker then looks for no other libamdhip64, whatever a plug-in's run path says.
void claim_sonames() {
  Dl_info self{};
  dladdr(static_cast<const void*>(kSonames), &self);
  const std::string path = self.dli_fname;
  for (const char* soname : kSonames) {
    void* library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr)
      library = dlopen((path.substr(0, path.rfind('/') + 1) + soname).c_str(), RTLD_LAZY);
    if (library == nullptr) cannot_start(dlerror());
    if (dlsym(library, "qc_interpreter_start") == nullptr)
      cannot_start(std::string("the real ") + soname + " is already loaded");
  }
}

Error error_for(const Stop& stop) {
  return stop.kind == QC_INTERPRETER_FAULT  ? kIllegalAddress
         : stop.kind == QC_INTERPRETER_HANG ? kLaunchTimeOut
                                            : kNotSupported;
}

}  // namespace

Runtime& Runtime::instance() {
  static Runtime& runtime = *new Runtime;
  return runtime;
}

void Runtime::start(std::string_view name) {
  const auto* found = std::ranges::find(kArchitectures, name, &Architecture::name);
  if (found == kArchitectures.end()) {
    std::string known;
    for (const Architecture& each : kArchitectures)
      known.append(known.empty() ? "" : ", ").append(each.name);
    cannot_start("the interpreter has no architecture '" + std::string(name) + "'; it has " +
                 known);
  }
  if (architecture_ != nullptr && architecture_ != found && !modules.empty())
    cannot_start(std::string("the interpreter already runs code for ") + architecture_->name);
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
    cannot_start("the interpreter needs a processor with AVX2 and FMA");
#endif
  open_llvm();
  claim_sonames();
  architecture_ = found;
}

const Architecture& Runtime::architecture() {
  if (architecture_ == nullptr) {
    const char* name = std::getenv("QUANTCHECK_EMULATE");
    if (name == nullptr) cannot_start("set QUANTCHECK_EMULATE to the architecture to interpret");
    start(name);
  }
  return *architecture_;
}

void Runtime::report(const Stop& reason) {
  if (stop) return;
  stop = reason;
  if (on_stop) {
    on_stop(reason);
  } else {
    std::fprintf(stderr, "quantcheck: %s\n", reason.what());
  }
}

void Runtime::require_no_stop() const {
  if (stop) throw Refusal{error_for(*stop)};
}

Module& Runtime::load(std::string_view image) {
  try {
    Module& module = modules.emplace_back(code_object_in(image, architecture()));
    memory.add(module.object.image(), module.object.image_size());
    return module;
  } catch (const NoCodeForArchitecture& others) {
    report({QC_INTERPRETER_UNSUPPORTED, std::string("the kernels were not compiled for ") +
                                            architecture().name + ", but for " + others.what()});
    throw Refusal{kNoBinaryForGpu};
  } catch (const BadCodeObject& error) {
    report({QC_INTERPRETER_UNSUPPORTED,
            std::string("the interpreter cannot read a code object: ") + error.what()});
    throw Refusal{kInvalidImage};
  }
}

void Runtime::unload(const Module* module) {
  const auto found = std::ranges::find(modules, module, [](const Module& each) { return &each; });
  require(found != modules.end(), kInvalidHandle);
  collect_counts(*found);
  memory.remove(found->object.image());
  modules.erase(found);
}

Module& Runtime::module_of(FatBinary& binary) {
  if (binary.module == nullptr) binary.module = &load(unbounded(binary.image));
  return *binary.module;
}

Program& Runtime::program_in(Module& module, const std::string& name) {
  if (const auto found = module.programs.find(name); found != module.programs.end())
    return found->second;
  const std::vector<Kernel>& kernels = module.object.kernels();
  const auto kernel =
      std::ranges::find_if(kernels, [&](const Kernel& each) { return each.metadata.name == name; });
  require(kernel != kernels.end(), kNotFound);
  return module.programs.try_emplace(name, module.object, *kernel, architecture()).first->second;
}

Program& Runtime::program_of(const void* stub) {
  const auto found = registered.find(stub);
  require(found != registered.end(), kInvalidDeviceFunction);
  return program_in(module_of(*found->second.binary), found->second.name);
}

std::span<u8> Runtime::variable_of(const void* symbol) {
  const auto found = registered.find(symbol);
  require(found != registered.end(), kInvalidSymbol);
  const CodeObject& object = module_of(*found->second.binary).object;
  const Extent* variable = object.symbol(found->second.name);
  require(variable != nullptr, kInvalidSymbol);
  return {object.image() + variable->offset, variable->size};
}

void Runtime::collect_counts(Module& module) {
  for (auto& [name, program] : module.programs) {
    const Program::Counts taken = program.take_counts();
    if (taken.empty()) continue;
    Program::Counts& total = counts[demangled(name)];
    for (const auto& [mnemonic, count] : taken) total[mnemonic] += count;
  }
}

Error& last_error() {
  thread_local Error error = kSuccess;
  return error;
}

Error call(const std::function<void(Runtime&)>& body) {
  Runtime& runtime = Runtime::instance();
  const std::scoped_lock lock(runtime.mutex);
  try {
    body(runtime);
    return kSuccess;
  } catch (const Refusal& refusal) {
    return last_error() = refusal.error;
  } catch (const Stop& stop) {
    runtime.report(stop);
    return last_error() = error_for(stop);
  } catch (const std::exception& error) {
    runtime.report(
        {QC_INTERPRETER_UNSUPPORTED, std::string("the interpreter failed: ") + error.what()});
    return last_error() = kNotSupported;
  }
}

}  // namespace interpreter::hip
