// The installed ggml's mul_mat and mul_mat_id, on the device that --set device=NAME chooses.

#include <sstream>
#include <string>
#include <string_view>

#include "graph.hpp"

namespace ggml_adapter {
namespace {

/// It lives as long as the worker.
Device chosen;

constexpr const char* kTypes =
    "q4_k q6_k q5_k q3_k q2_k q4_0 q4_1 q5_0 q5_1 q8_0 q1_0 q2_0 mxfp4 nvfp4 "
    "iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s iq4_nl iq4_xs";
/// The CUDA and HIP back ends have no kernels for these.
constexpr const char* kCpuTypes = " tq1_0 tq2_0";

ggml_tensor* matmul(Graph& graph) {
  return ggml_mul_mat(graph.context(), graph.weights("weights", "type"), graph.floats("input"));
}

/// mul_mat_id takes its rows as [K, 1 or top_k, tokens].
ggml_tensor* by_token(Graph& graph, ggml_tensor* rows, const ggml_tensor* ids) {
  const std::int64_t tokens = ids->ne[1];
  return ggml_reshape_3d(graph.context(), rows, rows->ne[0], rows->ne[1] / tokens, tokens);
}

ggml_tensor* matmul_id(Graph& graph) {
  ggml_tensor* ids = graph.ids("topk_ids");
  return ggml_mul_mat_id(graph.context(), graph.weights("weights", "type"),
                         by_token(graph, graph.floats("input"), ids), ids);
}

ggml_tensor* experts(Graph& graph) {
  ggml_context* context = graph.context();
  ggml_tensor* ids = graph.ids("topk_ids");
  const std::int64_t top_k = ids->ne[0];
  const std::int64_t tokens = ids->ne[1];
  ggml_tensor* input = by_token(graph, graph.floats("input"), ids);
  ggml_tensor* gate = ggml_mul_mat_id(context, graph.weights("gate", "gate_type"), input, ids);
  ggml_tensor* up = ggml_mul_mat_id(context, graph.weights("up", "up_type"), input, ids);
  ggml_tensor* outputs = ggml_mul_mat_id(context, graph.weights("down", "down_type"),
                                         ggml_swiglu_split(context, gate, up), ids);
  outputs = ggml_mul(context, outputs,
                     ggml_reshape_3d(context, graph.floats("topk_weights"), 1, top_k, tokens));

  ggml_tensor* sum = nullptr;
  for (std::int64_t choice = 0; choice < top_k; ++choice) {
    ggml_tensor* term = ggml_view_2d(context, outputs, outputs->ne[0], tokens, outputs->nb[2],
                                     choice * outputs->nb[1]);
    sum = sum == nullptr ? term : ggml_add(context, sum, term);
  }
  return sum;
}

template <ggml_tensor* (*Build)(Graph&)>
qc_status run(qc_call* call) {
  try {
    Graph graph(call, chosen);
    graph.compute(Build(graph));
    return QC_OK;
  } catch (const Refusal& refusal) {
    return call->refuse(call, refusal.what());
  } catch (const std::exception& error) {
    return call->fail(call, error.what());
  }
}

std::string device_names() {
  std::string names;
  for (std::size_t index = 0; index < ggml_backend_dev_count(); ++index)
    names.append(" ").append(ggml_backend_dev_name(ggml_backend_dev_get(index)));
  return names;
}

/// Those of the names that this release of ggml has.
std::string known_types(const std::string& names) {
  std::istringstream words(names);
  std::string known;
  for (std::string name; words >> name;) {
    if (type_named(name)) known.append(known.empty() ? "" : " ").append(name);
  }
  return known;
}

ggml_backend_buffer_type_t repacking_memory(ggml_backend_dev_t device) {
  const auto extra_memory =
      reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(ggml_backend_reg_get_proc_address(
          ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts"));
  if (extra_memory == nullptr) return nullptr;
  for (auto* kind = extra_memory(device); kind != nullptr && *kind != nullptr; ++kind) {
    if (std::string_view(ggml_backend_buft_name(*kind)) == "CPU_REPACK") return *kind;
  }
  return nullptr;
}

}  // namespace
}  // namespace ggml_adapter

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  using namespace ggml_adapter;
  ggml_backend_load_all();
  const std::string name = registry->option(registry, "device", "CPU");
  ggml_backend_dev_t device = ggml_backend_dev_by_name(name.c_str());
  if (device == nullptr) {
    const std::string reason = "ggml has no device " + name + "; it has:" + device_names();
    return registry->refuse(registry, reason.c_str());
  }
  if (ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_ACCEL) {
    const std::string reason = name + " only assists the CPU, and cannot run a whole graph";
    return registry->refuse(registry, reason.c_str());
  }
  const std::string repack = registry->option(registry, "repack", "1");
  if (repack != "0" && repack != "1") return registry->fail(registry, "repack must be 0 or 1");
  if (repack == "1") chosen.repacking = repacking_memory(device);
  chosen.backend = ggml_backend_dev_init(device, nullptr);
  if (chosen.backend == nullptr) return registry->fail(registry, "ggml could not start the device");

  registry->offer(registry, "kquant.matmul", run<matmul>);
  registry->offer(registry, "kquant.matmul_id", run<matmul_id>);
  registry->offer(registry, "kquant.experts", run<experts>);

  const std::string description =
      name + " (" + ggml_backend_dev_description(device) + "), ggml " + ggml_version();
  registry->declare(registry, "device", description.c_str());
  registry->declare(registry, "dtypes", "float32 float16 bfloat16");
  if (chosen.repacking != nullptr) registry->declare(registry, "kernels", "plain repacked");
  const bool on_cpu = ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU;
  const std::string types = known_types(std::string(kTypes) + (on_cpu ? kCpuTypes : ""));
  registry->declare(registry, "kquant.types", registry->option(registry, "types", types.c_str()));
  // Other back ends choose a format by the shape, which the defaults allow.
  if (on_cpu) {
    registry->declare(registry, "numerics", "float32");
    registry->declare(registry, "kquant.activations_256", "q8_k");
    registry->declare(registry, "kquant.activations_32", "q8_0");
    registry->declare(registry, "kquant.activations_by_type", "q4_1:q8_1_codes q5_1:q8_1_codes");
  }
  return QC_OK;
}
