#pragma once

#include <stdexcept>
#include <utility>
#include <vector>

#include <ggml-cpp.h>
#include <quantcheck/plugin.h>

namespace ggml_adapter {

/// A case that ggml or its back end does not support.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One call's tensors as a ggml graph. ggml lists dimensions innermost first.
class Graph {
 public:
  Graph(qc_call* call, ggml_backend_t backend);

  ggml_context* context() const { return context_.get(); }

  /// The call's blocks of that name, whose type is in the attribute `type_attribute`.
  ggml_tensor* weights(const char* name, const char* type_attribute);
  ggml_tensor* ids(const char* name);
  /// In float32, which is what ggml's products take.
  ggml_tensor* floats(const char* name);

  /// Runs the graph, and gives `result` to the call's output in that tensor's type.
  void compute(ggml_tensor* result);

 private:
  const qc_tensor& argument(const char* name) const;
  ggml_tensor* add_input(const qc_tensor& source, ggml_type type);

  qc_call* call_;
  ggml_backend_t backend_;
  ggml_context_ptr context_;
  std::vector<std::pair<ggml_tensor*, const void*>> inputs_;
};

}  // namespace ggml_adapter
