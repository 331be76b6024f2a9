#include "suites/harness/host/interpreter.hpp"

#include <utility>

#include <dlfcn.h>

#include "references/base/input_error.hpp"
#include "suites/harness/contract/call.hpp"

namespace qc {
namespace {

template <class Function>
void look_up(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(::dlsym(library, name));
  if (function == nullptr) throw InputError(::dlerror());
}

void send_notice(qc_interpreter_stop stop, const char* message, void* send) {
  const char* name = stop == QC_INTERPRETER_UNSUPPORTED ? "unsupported"
                     : stop == QC_INTERPRETER_HANG      ? "hang"
                                                        : "fault";
  (*static_cast<Interpreter::Send*>(send))(Json::object({{"stop", name}, {"message", message}}));
}

void add_count(const char* /*kernel*/, const char* mnemonic, std::uint64_t count, void* counts) {
  (*static_cast<InstructionCounts*>(counts))[mnemonic] += static_cast<Index>(count);
}

}  // namespace

Interpreter::Interpreter(const std::string& library, const std::string& architecture, Send send)
    : send_(std::move(send)) {
  void* loaded = ::dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (loaded == nullptr) throw InputError(::dlerror());
  decltype(&qc_interpreter_start) start = nullptr;
  look_up(loaded, "qc_interpreter_start", start);
  look_up(loaded, "qc_interpreter_on_stop", on_stop_);
  look_up(loaded, "qc_interpreter_take_stop", take_stop_);
  look_up(loaded, "qc_interpreter_take_counts", take_counts_);
  if (const char* obstacle = start(architecture.c_str())) throw InputError(obstacle);
  on_stop_(send_notice, &send_);
}

Interpreter::~Interpreter() {
  on_stop_(nullptr, nullptr);
}

Json Interpreter::end_call() const {
  take_stop_(nullptr);
  InstructionCounts counts;
  take_counts_(add_count, &counts);
  return counts;
}

}  // namespace qc
