// The linear.* operations, and what they support.

#include <sstream>

#include "builtin/linear/layer.hpp"
#include "builtin/loader/call_weights.hpp"
#include "builtin/loader/planner.hpp"
#include "builtin/support/call.hpp"

namespace builtin::linear {
namespace {

std::optional<Kernel> pinned;

void run(const Layer& layer, Call& call) {
  const Outcome outcome = layer.forward(call.tensor("input"), call.tensor("output"), pinned);
  call.fact("kernel", std::string(outcome.kernel));
  call.fact("activations", outcome.activations);
}

void apply(Call& call) {
  CallWeights given(call);
  Layer layer(stack_experts({read_module(given, "", given.scheme())}),
              given.has("bias") ? given.read("bias") : HostTensor(), call.text("activations"));
  layer.process();
  run(layer, call);
}

Module module_in(const Call& call) {
  std::istringstream names(call.text("shards"));
  std::istringstream outputs(call.text("outputs"));
  std::vector<Shard> shards;
  for (Shard shard{.size_k = call.integer("inputs", 0)};
       names >> shard.name && outputs >> shard.size_n;)
    shards.push_back(shard);
  return {call.text("module"), call.text("parallel") == "row" ? Kind::kRow : Kind::kColumn,
          std::move(shards)};
}

void load(Call& call) {
  const Rank tp{call.integer("tp_rank", 0), call.integer("tp_size", 1)};
  // That platform allows every method.
  Planner planner({.checkpoint = call.text("checkpoint"),
                   .platform = "cuda",
                   .tp_size = tp.count,
                   .ep_size = 1});
  const Module module = module_in(call);
  Checkpoint& checkpoint = planner.checkpoint();
  call.keep(std::make_unique<Layer>(
      load_linear(checkpoint, module, planner.choose(module), tp),
      call.integer("bias", 0) != 0 ? load_bias(checkpoint, module, tp) : HostTensor(),
      call.text("activations")));
}

void process(Call& call) {
  call.state<Layer>().process();
}

void forward(Call& call) {
  run(call.state<Layer>(), call);
}

void register_operations(Registry& registry) {
  std::string kernels = registry.option("kernel", "");
  if (kernels.empty()) {
    for (const KernelName& kernel : kKernels)
      kernels.append(kernels.empty() ? "" : " ").append(kernel.name);
  } else {
    pinned = find_variant(kKernels, kernels).kernel;
  }
  registry.declare("kernels", kernels);

  registry.offer<apply>("linear.apply");
  registry.offer<load>("linear.load");
  registry.offer<process>("linear.process");
  registry.offer<forward>("linear.forward");

  if (pinned == Kernel::kInteger) {
    registry.declare("linear.layouts", "unpacked compressed-tensors-w8a8");
    registry.declare("linear.activations", activation_formats("int8"));
  } else {
    registry.declare("linear.layouts", unpacked_layouts() + " " + checkpoint_layouts());
    registry.declare("linear.activations", "float " + activation_formats());
  }
  registry.declare("linear.numerics", "float32");
  registry.declare("linear.features",
                   "asymmetric act-order channel tensor block weight-only bias partial-group");
  registry.declare("linear.bits", "2 3 4 8");
  registry.declare("linear.group_sizes", "32 64 128 16");
  registry.declare("linear.row_strides", "input output");
  registry.declare("linear.far_rows", "input output");
  // The emulator would take minutes over 2^31 weights.
  registry.declare("linear.huge", "");
  registry.declare("linear.size_multiple", kSizeMultiple);
  registry.declare("linear.tp", "1 2 4");
  registry.declare("linear.tile_m", kTileM);
  registry.declare("linear.tile_n", kTileN);
  registry.declare("linear.tile_k", kTileK);
}

const Family kFamily(register_operations);

}  // namespace
}  // namespace builtin::linear
