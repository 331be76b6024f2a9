// The moe.* operations, and what they support.

#include "builtin/moe/grouped_router.hpp"
#include "builtin/moe/layer.hpp"
#include "builtin/support/call.hpp"

namespace builtin::moe {
namespace {

const Variant* variant = nullptr;

void load(Call& call) {
  const Rank tp{call.integer("tp_rank", 0), call.integer("tp_size", 1)};
  const Rank ep{call.integer("ep_rank", 0), call.integer("ep_size", 1)};
  call.keep(std::make_unique<Layer>(load_layer(call.text("checkpoint"), call.text("block"), tp, ep),
                                    *variant));
}

void process(Call& call) {
  call.state<Layer>().process();
}

void weights(Call& call) {
  const Layer& layer = call.state<Layer>();
  const char* packed = layer.w13().float_codes ? "packed-floats" : "rdna3";
  call.fact("form", layer.w13().bits == 0 ? "k-first" : packed);
  for (const auto& [name, processed] :
       {std::pair("w13", layer.w13()), std::pair("w2", layer.w2())}) {
    call.give(name, processed.codes);
    call.give(name + std::string("_scales"), processed.scales);
    call.give(name + std::string("_zeros"), processed.zeros);
  }
}

void forward(Call& call) {
  call.state<Layer>().forward(call.tensor("hidden_states"), call.tensor("topk_ids"),
                              call.tensor("topk_weights"), call.tensor("output"),
                              call.integer("weights_on_input", 0) != 0);
}

void gate_up(Call& call) {
  const Layer& layer = call.state<Layer>();
  layer.gate_up(call.tensor("input"), layer.align(call.tensor("topk_ids")), call.tensor("output"));
}

void down(Call& call) {
  const Layer& layer = call.state<Layer>();
  layer.down(call.tensor("input"), layer.align(call.tensor("topk_ids")), call.tensor("output"));
}

void activation(Call& call) {
  const std::string name = call.text("activation");
  const auto limit = static_cast<float>(call.real("swiglu_limit", 0));
  activate(call.tensor("input"), activation_named(name.empty() ? "silu" : name, limit),
           call.tensor("output"));
}

void reduce(Call& call) {
  weighted_sum(call.tensor("input"), call.tensor("topk_weights"), call.tensor("output"));
}

void route(Call& call) {
  const DeviceTensor logits = call.tensor("logits");
  const RouterOptions options{call.integer("renormalize", 0) != 0,
                              static_cast<float>(call.real("routed_scaling", 1)),
                              call.integer("real_tokens", logits.size(0))};
  const DeviceTensor ids = call.tensor("topk_ids");
  const DeviceTensor weights = call.tensor("topk_weights");
  if (call.has("bias")) {
    const ExpertGroups groups{static_cast<int>(call.integer("groups", 1)),
                              static_cast<int>(call.integer("top_groups", 1))};
    grouped_top_k(logits, call.tensor("bias"), groups, options, ids, weights);
  } else {
    softmax_top_k(logits, options, ids, weights);
  }
}

void register_operations(Registry& registry) {
  variant = &variant_named(registry.option("moe-variant", "split-k"));

  registry.offer<load>("moe.load");
  registry.offer<process>("moe.process");
  registry.offer<weights>("moe.weights");
  registry.offer<forward>("moe.forward");
  registry.offer<route>("moe.route");
  registry.offer<gate_up>("moe.gate_up");
  registry.offer<activation>("moe.activation");
  registry.offer<down>("moe.down");
  registry.offer<reduce>("moe.reduce");

  registry.declare("moe.numerics", std::string(variant->numerics));
  registry.declare(
      "moe.layouts",
      "compressed-tensors-int4 compressed-tensors-int8 compressed-tensors-fp8 gptq-v1 gptq-v2 awq "
      "quark-mxfp4 quark-fp8 fp8-tensor fp8-channel fp8-block modelopt-nvfp4 gpt-oss-mxfp4 float");
  registry.declare(
      "moe.features",
      "asymmetric act-order channel tensor block stacked weight-only "
      "gelu gelu-tanh relu2 swiglu-limit weights-on-input 16-bit-router-weights empty-batch "
      "padded-batch static-act-order partial-group separate-gate-up mixtral-names inputs-first "
      "routed-scaling nan-logits grouped-routing "
      "strict-loading");
  registry.declare("moe.bits", "2 3 4 8");
  registry.declare("moe.row_strides", "hidden_states input logits output");
  registry.declare("moe.far_rows", "hidden_states input logits output");
  registry.declare("moe.tp", "1 2 4");
  registry.declare("moe.ep", "1 2 3");
  registry.declare("moe.size_multiple", kSizeMultiple);
  registry.declare("moe.group_sizes", "32 64 128 16");
  registry.declare("moe.tile_m", kTileM);
  registry.declare("moe.tile_n", kTileN);
  registry.declare("moe.tile_k", kTileK);
  if (variant->k_slice != 0) registry.declare("moe.k_slice", variant->k_slice);
}

const Family kFamily(register_operations);

}  // namespace
}  // namespace builtin::moe
