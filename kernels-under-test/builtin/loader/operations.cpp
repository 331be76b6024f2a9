// The loading.* operations, and what they support.

#include <sstream>
#include <variant>

#include "builtin/linear/layer.hpp"
#include "builtin/loader/call_weights.hpp"
#include "builtin/loader/planner.hpp"
#include "builtin/moe/layer.hpp"
#include "builtin/support/call.hpp"
#include "builtin/support/errors.hpp"
#include "runtime/device.hpp"

namespace builtin {
namespace {

const moe::Variant& variant() {
  return moe::variant_named("separate-sum");
}

struct LoadedModule {
  Choice choice;
  std::variant<linear::Layer, moe::Layer> weights;
};

Request request_in(const Call& call) {
  std::string platform = call.text("platform");
  if (platform.empty())
    platform = runtime::device().architecture.starts_with("gfx") ? "rocm" : "cuda";
  return {call.text("checkpoint"),    platform,
          call.text("method"),        call.text("backend"),
          call.integer("tp_size", 1), call.integer("ep_size", 1)};
}

std::string report_of(const Choice& choice) {
  if (!choice.scheme) return "float";
  return "quantized " + choice.method + (choice.backend.empty() ? "" : " ") + choice.backend;
}

void resolve(Call& call) {
  const Planner planner(request_in(call));
  std::istringstream lines(call.text("modules"));
  for (std::string line; std::getline(lines, line);) {
    const Module module(line);
    call.fact(module.name, report_of(planner.choose(module)));
  }
}

moe::Layer experts_layer(Planner& planner, const Module& module, const Choice& choice, Rank tp) {
  const bool stacked = planner.checkpoint().has_name_starting_with(module.name + ".gate_up_proj");
  const std::string block = module.name.substr(0, module.name.rfind('.'));
  moe::Layer layer(stacked ? moe::load_layer(planner.directory(), block, tp, {})
                           : load_experts(planner.checkpoint(), module, choice, tp),
                   variant());
  layer.process();
  return layer;
}

void load(Call& call) {
  Planner planner(request_in(call));
  const Module module(call.text("module"));
  const Rank tp{call.integer("tp_rank", 0), call.integer("tp_size", 1)};
  const Choice choice = planner.choose(module);
  if (module.kind == Kind::kExperts) {
    call.keep(std::make_unique<LoadedModule>(choice, experts_layer(planner, module, choice, tp)));
  } else {
    linear::Layer layer(load_linear(planner.checkpoint(), module, choice, tp), {}, "");
    layer.process();
    call.keep(std::make_unique<LoadedModule>(choice, std::move(layer)));
  }
}

void forward(Call& call) {
  const auto& [choice, weights] = call.state<LoadedModule>();
  const DeviceTensor input = call.tensor("input");
  const DeviceTensor output = call.tensor("output");
  try {
    if (const auto* layer = std::get_if<moe::Layer>(&weights)) {
      layer->forward(input, call.tensor("topk_ids"), call.tensor("topk_weights"), output);
    } else {
      std::get<linear::Layer>(weights).forward(input, output);
    }
  } catch (const Refusal& refusal) {
    // The module was accepted, so what its kernel turns down is a fault of the loader's.
    const std::string& reason = choice.fallback_reason;
    throw std::runtime_error(fmt::format("{}\nloaded as: {}{}{}", refusal.what(), report_of(choice),
                                         reason.empty() ? "" : ", since ", reason));
  }
}

void register_operations(Registry& registry) {
  registry.offer<resolve>("loading.resolve");
  registry.offer<load>("loading.load");
  registry.offer<forward>("loading.forward");

  registry.declare("loading.numerics", std::string(variant().numerics));
  registry.declare("loading.layouts", checkpoint_layouts() + " gpt-oss-mxfp4");
  registry.declare("loading.features", "asymmetric act-order channel tensor block weight-only");
  registry.declare("loading.bits", "2 3 4 8");
  registry.declare("loading.group_sizes", "32 64 128 16");
  registry.declare("loading.exclude_shapes",
                   "none exact-names shard-names fused-names expert-names parent-modules suffixes "
                   "globs patterns class-names gptq-dynamic gptq-block-list renamed-prefixes "
                   "renamed-patterns draft-layers some-shards some-experts");
  registry.declare("loading.families",
                   "llama qwen3 qwen2_moe qwen3_moe mixtral deepseek_v3 qwen3_vl qwen3_vl_moe "
                   "gpt_oss");
  registry.declare("loading.tp", "1 2");
  registry.declare("loading.methods", "cuda:moe_wna16 xpu:moe_wna16");
  registry.declare("loading.platforms", "cuda rocm xpu");
  registry.declare("loading.fallback_layouts", "gptq-v1 awq");
  registry.declare("loading.dispatch", "wna16");
  registry.declare("loading.fused_shared_experts", "deepseek_v3");
  registry.declare("loading.refuses", "missing-tensors uneven-ranks other-formats");
  registry.declare("loading.spellings",
                   "implied-groups implied-channels implied-tensor format-of-a-group actorder-true "
                   "actorder-dynamic unfilled-group-map pattern-over-class name-over-pattern "
                   "gptq-format-key gptq-defaults gptq-without-map gptq-ordered-channels "
                   "awq-capitals awq-defaults "
                   "awq-one-group blocks-of-one-row quark-by-class quark-by-glob "
                   "modelopt-weight-only inside-text-config "
                   "shards-without-index stray-file stray-file-beside-index");
  registry.declare("loading.row_strides", "input output");
}

const Family kFamily(register_operations);

}  // namespace
}  // namespace builtin
