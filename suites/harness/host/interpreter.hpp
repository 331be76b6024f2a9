#pragma once

#include <functional>
#include <string>

#include "kernels-under-test/interpreter/interpreter.h"
#include "references/base/json.hpp"

namespace qc {

/// The interpreter of AMD machine code, as this process's HIP runtime. It stays loaded.
class Interpreter {
 public:
  using Send = std::function<void(const Json&)>;

  /// `send` gets a notice as soon as a kernel or a runtime call is stopped, since the plug-in may
  /// abort on the error. Throws InputError if the interpreter cannot start.
  Interpreter(const std::string& library, const std::string& architecture, Send send);
  ~Interpreter();
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  /// Lets kernels run again after a stop. Gives the counts of instructions since the last call.
  Json end_call() const;

 private:
  Send send_;
  decltype(&qc_interpreter_on_stop) on_stop_ = nullptr;
  decltype(&qc_interpreter_take_stop) take_stop_ = nullptr;
  decltype(&qc_interpreter_take_counts) take_counts_ = nullptr;
};

}  // namespace qc
