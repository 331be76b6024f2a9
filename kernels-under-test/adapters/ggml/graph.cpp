#include "graph.hpp"

#include <algorithm>
#include <array>
#include <string>

#include <strings.h>

namespace ggml_adapter {
namespace {

ggml_type float_type(qc_dtype dtype) {
  if (dtype == QC_FLOAT32) return GGML_TYPE_F32;
  return dtype == QC_FLOAT16 ? GGML_TYPE_F16 : GGML_TYPE_BF16;
}

}  // namespace

std::optional<ggml_type> type_named(const std::string& name) {
  for (int number = 0; number < GGML_TYPE_COUNT; ++number) {
    const auto type = static_cast<ggml_type>(number);
    const char* known = ggml_type_name(type);
    if (known != nullptr && ::strcasecmp(known, name.c_str()) == 0) return type;
  }
  return std::nullopt;
}

Graph::Graph(qc_call* call, const Device& device)
    : call_(call),
      device_(device),
      context_(ggml_init(
          {.mem_size = GGML_DEFAULT_GRAPH_SIZE * ggml_tensor_overhead() + ggml_graph_overhead(),
           .no_alloc = true})) {}

ggml_tensor* Graph::weights(const char* name, const char* type_attribute) {
  const std::string type_name = call_->text(call_, type_attribute, "");
  const std::optional<ggml_type> type = type_named(type_name);
  if (!type) throw Refusal("this ggml has no type " + type_name);
  return add_input(argument(name), *type);
}

ggml_tensor* Graph::ids(const char* name) {
  return add_input(argument(name), GGML_TYPE_I32);
}

ggml_tensor* Graph::floats(const char* name) {
  const qc_tensor& source = argument(name);
  ggml_tensor* input = add_input(source, float_type(source.dtype));
  return input->type == GGML_TYPE_F32 ? input : ggml_cast(context(), input, GGML_TYPE_F32);
}

void Graph::compute(ggml_tensor* result) {
  const qc_tensor& output = argument("output");
  result = ggml_cast(context(), result, float_type(output.dtype));
  ggml_cgraph* graph = ggml_new_graph(context());
  ggml_build_forward_expand(graph, result);
  for (int index = 0; index < ggml_graph_n_nodes(graph); ++index) {
    const ggml_tensor* node = ggml_graph_node(graph, index);
    if (node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID) try_to_repack(node);
    if (ggml_backend_supports_op(device_.backend, node)) continue;
    throw Refusal(std::string(ggml_backend_name(device_.backend)) + " does not support this " +
                  ggml_op_desc(node));
  }
  if (device_.repacking != nullptr)
    call_->fact(call_, "kernel", repacked_.empty() ? "plain" : "repacked");

  const ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors(context(), device_.backend));
  if (!buffer) throw std::runtime_error("the back end could not allocate the tensors");
  // NaNs, so that an element that no kernel writes is seen.
  ggml_backend_buffer_clear(buffer.get(), 0xFF);
  for (const auto& [tensor, data] : inputs_)
    ggml_backend_tensor_set(tensor, data, 0, ggml_nbytes(tensor));
  if (const ggml_status status = ggml_backend_graph_compute(device_.backend, graph);
      status != GGML_STATUS_SUCCESS) {
    throw std::runtime_error(ggml_status_to_string(status));
  }
  ggml_backend_tensor_get(result, output.data, 0, ggml_nbytes(result));
}

void Graph::try_to_repack(const ggml_tensor* product) {
  if (device_.repacking == nullptr) return;
  ggml_tensor* weights = product->src[0];
  ggml_backend_buffer_ptr buffer(ggml_backend_buft_alloc_buffer(
      device_.repacking, ggml_backend_buft_get_alloc_size(device_.repacking, weights)));
  if (!buffer) throw std::runtime_error("the back end could not allocate the weights");
  // The back end answers for the memory that the weights are in.
  weights->buffer = buffer.get();
  const bool supported = ggml_backend_supports_op(device_.backend, product);
  weights->buffer = nullptr;
  if (!supported) return;
  ggml_backend_tensor_alloc(buffer.get(), weights, ggml_backend_buffer_get_base(buffer.get()));
  repacked_.push_back(std::move(buffer));
}

const qc_tensor& Graph::argument(const char* name) const {
  const qc_tensor* tensor = call_->tensor(call_, name);
  if (tensor == nullptr) throw std::invalid_argument(std::string("the call has no ") + name);
  return *tensor;
}

ggml_tensor* Graph::add_input(const qc_tensor& source, ggml_type type) {
  std::array<std::int64_t, GGML_MAX_DIMS> sizes{};
  std::reverse_copy(source.shape, source.shape + source.ndim, sizes.begin());
  if (source.dtype == QC_UINT8)
    sizes[0] = sizes[0] / static_cast<std::int64_t>(ggml_type_size(type)) * ggml_blck_size(type);
  ggml_tensor* tensor = ggml_new_tensor(context(), type, source.ndim, sizes.data());
  inputs_.emplace_back(tensor, source.data);
  return tensor;
}

}  // namespace ggml_adapter
