#pragma once

#include <map>
#include <memory>
#include <string>

#include <quantcheck/plugin.h>

#include "generators/space/params.hpp"
#include "suites/harness/contract/declaration.hpp"
#include "suites/harness/contract/strided_tensor.hpp"
#include "suites/harness/host/fences.hpp"
#include "suites/harness/worker/arena.hpp"

namespace qc {

/// A message with "status", and "message" unless all went well.
Json status_message(qc_status status, const std::string& message);

/// One request, as the qc_call that a plug-in sees.
class PluginCall : private qc_call {
 public:
  PluginCall(const JsonView& request, Arena& arena, void* kept_state);

  /// Runs the operation, and gives the reply.
  Json run(qc_operation operation);
  /// What the operation passed to `keep`.
  const std::shared_ptr<void>& kept() const { return kept_; }

 private:
  struct Argument {
    Shape shape;
    Shape strides;
    qc_tensor view;
    bool is_output;
  };

  static PluginCall& of(qc_call* call) { return *static_cast<PluginCall*>(call); }
  template <class T>
  static const T* attribute(qc_call* call, const char* name);
  void bind_functions();
  void take(const char* name, const qc_tensor& given);
  Json copy_given_to_arena();
  /// The name of an output that changes within a moment, or nothing.
  std::string output_still_written() const;

  Arena& arena_;
  Index free_offset_;
  bool watched_;
  std::vector<Fence> fences_;
  Params attributes_;
  std::map<std::string, Argument> arguments_;

  std::map<std::string, StridedTensor> given_;
  Settings facts_;
  std::shared_ptr<void> kept_;
  std::string message_;
  /// The plug-in's own misuse of the interface.
  std::string misuse_;
};

}  // namespace qc
