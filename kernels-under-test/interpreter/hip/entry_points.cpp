// The functions of interpreter.h.

#include <algorithm>
#include <utility>

#include "interpreter/hip/runtime.hpp"
#include "interpreter/object/bundle.hpp"

using interpreter::Stop;
using interpreter::hip::call;
using interpreter::hip::Runtime;

namespace {

/// Null, or the message of what `step` throws, which is valid until the thread's next failure.
const char* failure_of(const std::function<void(Runtime&)>& step) {
  thread_local std::string message;
  const std::scoped_lock lock(Runtime::instance().mutex);
  try {
    step(Runtime::instance());
    return nullptr;
  } catch (const interpreter::NoCodeForArchitecture& others) {
    message = std::string("its code is for ") + others.what();
  } catch (const std::exception& error) {
    message = error.what();
  }
  return message.c_str();
}

}  // namespace

const char* qc_interpreter_start(const char* architecture) {
  return failure_of([&](Runtime& runtime) { runtime.start(architecture); });
}

qc_interpreter_stop qc_interpreter_take_stop(const char** message) {
  thread_local std::optional<Stop> taken;
  call([](Runtime& runtime) { taken = std::exchange(runtime.stop, std::nullopt); });
  if (taken) interpreter::hip::last_error() = interpreter::hip::kSuccess;
  if (message != nullptr) *message = taken ? taken->what() : "";
  return taken ? taken->kind : QC_INTERPRETER_NO_STOP;
}

void qc_interpreter_on_stop(void (*handler)(qc_interpreter_stop, const char*, void*),
                            void* context) {
  call([&](Runtime& runtime) {
    runtime.on_stop = nullptr;
    if (handler != nullptr)
      runtime.on_stop = [=](const Stop& stop) { handler(stop.kind, stop.what(), context); };
  });
}

void qc_interpreter_register_memory(const void* address, size_t bytes) {
  call([&](Runtime& runtime) { runtime.memory.add(address, bytes); });
}

void qc_interpreter_unregister_memory(const void* address) {
  call([&](Runtime& runtime) { runtime.memory.remove(address); });
}

void qc_interpreter_take_counts(void (*visit)(const char*, const char*, uint64_t, void*),
                                void* context) {
  call([&](Runtime& runtime) {
    for (auto& module : runtime.modules) runtime.collect_counts(module);
    for (const auto& [kernel, counts] : std::exchange(runtime.counts, {})) {
      for (const auto& [mnemonic, count] : counts)
        if (visit != nullptr) visit(kernel.c_str(), mnemonic.c_str(), count, context);
    }
  });
}

const char* qc_interpreter_find_unsupported(const void* image, size_t bytes,
                                            void (*visit)(const char*, void*), void* context) {
  using namespace interpreter;
  return failure_of([&](Runtime& runtime) {
    const Architecture& architecture = runtime.architecture();
    const CodeObject object(code_object_in({static_cast<const char*>(image), bytes}, architecture));
    std::vector<Program> programs;
    programs.reserve(object.kernels().size());
    for (const Kernel& kernel : object.kernels())
      programs.emplace_back(object, kernel, architecture);
    if (programs.empty()) return;
    // The kernels share their functions, so all is decoded for the one with the most registers.
    const Program& widest = *std::ranges::max_element(
        programs, {}, [](const Program& program) { return program.target().vector_registers; });
    for (const std::string& reason : widest.find_unsupported()) visit(reason.c_str(), context);
  });
}

void qc_interpreter_set_instruction_limit(uint64_t instructions) {
  call([&](Runtime& runtime) { runtime.instruction_limit = instructions; });
}

/// The body of the functions that the build writes from OtherCalls.cmake.
extern "C" int qc_unsupported_call(const char* name) {
  return call([&](Runtime&) { interpreter::unsupported(std::string("the runtime call ") + name); });
}
