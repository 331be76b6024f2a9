// The operations on experts and routers, and what they support.

#include "builtin/linear/block_matmul.hpp"
#include "builtin/loader/call_weights.hpp"
#include "builtin/moe/block.hpp"
#include "builtin/moe/kernels.hpp"
#include "builtin/moe/layer.hpp"
#include "builtin/support/call.hpp"

namespace builtin::moe {
namespace {

const Variant* variant = nullptr;
Arithmetic arithmetic;

std::optional<Fp8Activations> fp8_activations(const Call& call) {
  const std::string type = call.text("fp8_type");
  if (type.empty()) return std::nullopt;
  return Fp8Activations{type == "float8_e4m3fnuz" ? QC_FLOAT8_E4M3FNUZ : QC_FLOAT8_E4M3FN,
                        arithmetic};
}

/// Without `activations`, FP8 and FP4 weights get float activations, whatever the config asks.
void load(Call& call) {
  const Rank tp{call.integer("tp_rank", 0), call.integer("tp_size", 1)};
  const Rank ep{call.integer("ep_rank", 0), call.integer("ep_size", 1)};
  call.keep(std::make_unique<Layer>(load_layer(call.text("checkpoint"), call.text("block"), tp, ep),
                                    *variant, call.text("activations"), fp8_activations(call)));
}

void process(Call& call) {
  call.state<Layer>().process();
}

void give(Call& call, const std::string& name, const KernelWeights& weights) {
  const char* packed = weights.levels.empty() ? "rdna3" : "packed-floats";
  call.fact("form", weights.bits == 0 ? "k-first" : packed);
  call.give(name, weights.codes);
  call.give(name + "_scales", weights.scales);
  call.give(name + "_zeros", weights.zeros);
}

void give(Call& call, const std::string& name, const ScaledWeights& weights) {
  call.fact("form", weights.codes.dtype() == QC_INT8 ? "n-first" : "shuffled");
  call.give(name, weights.codes);
  call.give(name + "_scales", weights.scales);
}

void weights(Call& call) {
  const Layer& layer = call.state<Layer>();
  // Where the two differ in form, that of w13 is reported.
  std::visit([&](const auto& w2) { give(call, "w2", w2); }, layer.w2());
  std::visit([&](const auto& w13) { give(call, "w13", w13); }, layer.w13());
}

Activation activation_in(const Call& call) {
  const std::string name = call.text("activation");
  return activation_named(name.empty() ? "silu" : name,
                          static_cast<float>(call.real("swiglu_limit", 0)));
}

void run(const Layer& layer, Call& call) {
  layer.forward(call.tensor("hidden_states"), call.tensor("topk_ids"), call.tensor("topk_weights"),
                call.tensor("output"), call.integer("weights_on_input", 0) != 0);
}

void forward(Call& call) {
  run(call.state<Layer>(), call);
}

void experts(Call& call) {
  CallWeights given(call);
  Layer layer(take_layer(given, given.scheme(), activation_in(call)), *variant,
              call.text("activations"));
  layer.process();
  run(layer, call);
}

void block(Call& call) {
  run_block(call.text("checkpoint"), call.text("block"), *variant, call.tensor("hidden_states"),
            call.tensor("output"));
}

void gate_up(Call& call) {
  const Layer& layer = call.state<Layer>();
  layer.gate_up(call.tensor("input"), layer.route(call.tensor("topk_ids")), call.tensor("output"));
}

void down(Call& call) {
  const Layer& layer = call.state<Layer>();
  layer.down(call.tensor("input"), layer.route(call.tensor("topk_ids")), call.tensor("output"));
}

void activation(Call& call) {
  activate(call.tensor("input"), activation_in(call), call.tensor("output"));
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

void fp8_grouped_gemm(Call& call) {
  const DeviceTensor weight = call.tensor("weight");
  const ExpertChoice choice{call.tensor("expert_ids").data<int>(), 0,
                            static_cast<int>(weight.size(0)), weight.strides().front()};
  scaled_gemm({call.tensor("input"), scale_view(call.tensor("input_scales"), 1, kGemmBlock)},
              {weight, scale_view(call.tensor("weight_scales"), kGemmBlock, kGemmBlock)}, choice,
              arithmetic, call.tensor("output"));
}

/// The left or the right half of a float32 matrix.
MatrixView half_of(const DeviceTensor& tensor, int half) {
  MatrixView view = tensor.matrix();
  view.cols /= 2;
  view.data = tensor.data<float>() + half * view.cols;
  return view;
}

void kquant_matmul_id(Call& call) {
  kquant::matmul_id(kquant::format_named(call.text("type")), call.tensor("weights"),
                    call.tensor("topk_ids"), call.tensor("input").matrix(),
                    call.tensor("output").matrix());
}

void kquant_experts(Call& call) {
  const DeviceTensor ids = call.tensor("topk_ids");
  const MatrixView input = call.tensor("input").matrix();
  const DeviceTensor gate = call.tensor("gate");
  const auto per_slot = [&](std::int64_t width) {
    return DeviceTensor(QC_FLOAT32, {element_count(ids.shape()), width});
  };

  const DeviceTensor gate_up = per_slot(2 * gate.size(1));
  kquant::matmul_id(kquant::format_named(call.text("gate_type")), gate, ids, input,
                    half_of(gate_up, 0));
  kquant::matmul_id(kquant::format_named(call.text("up_type")), call.tensor("up"), ids, input,
                    half_of(gate_up, 1));
  const DeviceTensor activated = per_slot(gate.size(1));
  activate(gate_up, {}, activated);
  const DeviceTensor expert_outputs = per_slot(input.cols);
  kquant::matmul_id(kquant::format_named(call.text("down_type")), call.tensor("down"), ids,
                    activated.matrix(), expert_outputs.matrix());
  weighted_sum(expert_outputs, call.tensor("topk_weights"), call.tensor("output"));
}

/// The harness uses one form of the whole path, and only `moe.experts` gets unpacked layouts.
struct Form {
  std::string_view name;
  void (*declare)(Registry&);
};

constexpr auto kForms = std::to_array<Form>({
    {"load",
     [](Registry& registry) {
       registry.declare("moe.layouts", checkpoint_layouts() + " gpt-oss-mxfp4");
       // Each pair adds to the quick tier, so there is one for each class of scheme. Those of FP8,
       // and MXFP4 with itself, are in the `fp8` suite.
       registry.declare("moe.activations",
                        "float compressed-tensors-w8a8:int8-token "
                        "compressed-tensors-w8a8:int8-static-asymmetric "
                        "compressed-tensors-w8a8-groups:int8-group128 "
                        "compressed-tensors-int4:int8-token modelopt-nvfp4:nvfp4 "
                        "quark-mxfp4:mxfp6-e2m3 mxfp8:mxfp8");
       registry.offer<block>("moe.block");
       registry.declare("moe.block_families", kBlockFamilies);
       registry.declare("moe.tp", "1 2 4");
       registry.declare("moe.ep", "1 2 3");
     }},
    {"experts",
     [](Registry& registry) {
       registry.offer<experts>("moe.experts");
       registry.declare("moe.layer_form", "experts");
       registry.declare("moe.layouts", unpacked_layouts());
       registry.declare("moe.activations", "float " + activation_formats());
     }},
});

void register_operations(Registry& registry) {
  const Form& form = find_variant(kForms, registry.option("moe-form", "load"));
  variant = &variant_named(registry.option("moe-variant", "split-k"));
  arithmetic = registry.fp8_variant().arithmetic;

  registry.offer<load>("moe.load");
  registry.offer<process>("moe.process");
  registry.offer<weights>("moe.weights");
  registry.offer<forward>("moe.forward");
  registry.offer<route>("moe.route");
  registry.offer<gate_up>("moe.gate_up");
  registry.offer<activation>("moe.activation");
  registry.offer<down>("moe.down");
  registry.offer<reduce>("moe.reduce");
  registry.offer<fp8_grouped_gemm>("fp8.grouped_gemm");
  registry.offer<kquant_matmul_id>("kquant.matmul_id");
  registry.offer<kquant_experts>("kquant.experts");

  registry.declare("moe.numerics", std::string(variant->numerics));
  form.declare(registry);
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
  registry.declare("moe.size_multiple", kSizeMultiple);
  registry.declare("moe.group_sizes", "32 64 128 16");
  registry.declare("moe.tile_m", kTileM);
  registry.declare("moe.tile_n", kTileN);
  registry.declare("moe.tile_k", kTileK);
  if (variant->k_slice != 0) registry.declare("moe.k_slice", variant->k_slice);

  registry.declare("fp8.layouts",
                   "fp8-tensor fp8-channel fp8-block compressed-tensors-fp8 quark-fp8 quark-mxfp4");
  registry.declare("fp8.tp", "1 2");
  registry.declare("fp8.ep", "1 2");
}

const Family kFamily(register_operations);

}  // namespace
}  // namespace builtin::moe
