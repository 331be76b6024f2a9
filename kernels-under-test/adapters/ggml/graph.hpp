#pragma once

#include <optional>
#include <stdexcept>
#include <string>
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

/// The type that ggml names so, in either case, if this ggml has it.
std::optional<ggml_type> type_named(const std::string& name);

struct Device {
  ggml_backend_t backend = nullptr;
  /// Memory in which the CPU back end interleaves rows of weights, for kernels of their own. Null
  /// if there is none, or it is not to be used.
  ggml_backend_buffer_type_t repacking = nullptr;
};

/// One call's tensors as a ggml graph. ggml lists dimensions innermost first.
class Graph {
 public:
  Graph(qc_call* call, const Device& device);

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
  /// Gives a product's weights repacking memory if there is a kernel for that, as llama.cpp does.
  void try_to_repack(const ggml_tensor* product);

  qc_call* call_;
  Device device_;
  ggml_context_ptr context_;
  std::vector<ggml_backend_buffer_ptr> repacked_;
  std::vector<std::pair<ggml_tensor*, const void*>> inputs_;
};

}  // namespace ggml_adapter
