#include "references/model/moe_block.hpp"

#include <cmath>

#include <fmt/format.h>

#include "references/base/input_error.hpp"
#include "references/base/text.hpp"
#include "references/formats/methods/method.hpp"
#include "references/model/stored_experts.hpp"

namespace qc {
namespace {

using enum BlockFeature;

// What architectures call one part, as transformers saves it and as it holds it in memory. A longer
// name comes before one that it begins with.
constexpr std::string_view kRouterModules =
    "router.gate router.layer router.classifier router.proj gate.wg gate.linear gate_kernel gate "
    "router";
constexpr std::string_view kChoiceBiases =
    "gate.e_score_correction_bias e_score_correction_bias experts.e_score_correction_bias "
    "router.e_score_correction_bias moe_statics.e_score_correction_bias "
    "gate.moe_statics.e_score_correction_bias expert_bias gate.expert_bias router_bias gate.bias "
    "../moe.router.expert_bias";

class Reader {
 public:
  Reader(const Checkpoint& checkpoint, Index layer)
      : model_(checkpoint.config()), spec_(model_, layer), stored_(checkpoint, layer) {
    require_known_settings(checkpoint.quantization_config());
  }

  MoeBlock read(bool with_router) && {
    block_.experts = read_routed_experts(stored_, spec_, spec_.activation()).experts;
    hidden_ = spec_.hidden().value_or(block_.experts.front().hidden());
    block_.identity_experts = spec_.identity_experts();
    block_.weights_on_input = spec_.has(kWeightsOnInput);
    block_.output_scale = spec_.output_scale();
    spec_.require_no_other_parts();
    read_shared(with_router);
    read_latent_projections();
    read_norms();
    if (spec_.has(kOutputBias)) block_.output_bias = stored_.values("bias", hidden_);
    if (with_router) read_router();
    for (const std::string& tensor : stored_.unread()) {
      if (with_router || !stored_.is_among(kRouterParts, tensor)) stored_.reject_unread(tensor);
    }
    return std::move(block_);
  }

 private:
  Linear with_any_bias(const std::string& name, MatrixSize size) {
    Linear layer = read_linear(stored_, name, size);
    if (stored_.has(name + ".bias")) layer.bias = stored_.values(name + ".bias", size.rows);
    return layer;
  }

  RmsNorm norm(std::string_view names, Index size) {
    return {stored_.values(stored_.first_of(names), size), spec_.epsilon()};
  }

  void read_shared(bool with_router) {
    if (!spec_.has_shared_experts()) {
      // transformers saves shared experts of no width, and still their gate.
      for (const std::string_view module : split(kSharedModules, ' ')) stored_.skip_empty(module);
      if (spec_.family().shared.gated && stored_.has("shared_expert_gate"))
        stored_.matrix("shared_expert_gate");
      return;
    }
    const std::vector<Expert> shared = read_shared_experts(stored_, spec_, hidden_);
    if (spec_.family().shared.gated)
      block_.shared_gate = read_linear(stored_, "shared_expert_gate", {1, hidden_});
    if (!spec_.has(kRoutedSharedExperts)) {
      block_.shared = shared.front();
      return;
    }
    if (!with_router || shared.front().intermediate() != block_.experts.front().intermediate()) {
      throw InputError(
          stored_.checkpoint().directory(),
          fmt::format("the router of {} weighs the shared experts too, so they must be "
                      "as wide as the others, and the routing cannot be given",
                      stored_.name()));
    }
    block_.experts.insert(block_.experts.end(), shared.begin(), shared.end());
  }

  void read_latent_projections() {
    const Index latent = spec_.latent_size();
    if (latent == 0) return;
    const bool normed = spec_.has(kNormedLatentExperts);
    block_.into_experts =
        with_any_bias(normed ? "pre_expert_proj" : "fc1_latent_proj", {latent, hidden_});
    block_.from_experts =
        with_any_bias(normed ? "post_expert_proj" : "fc2_latent_proj", {hidden_, latent});
    if (!normed) return;
    block_.input_norm = norm("pre_expert_norm.weight", latent);
    RmsNorm after{stored_.values("experts.post_expert_norm.weight", latent),
                  spec_.epsilon("post_norm_eps"), true};
    // Both weights are stored less one.
    for (RmsNorm* centred : {&*block_.input_norm, &after}) {
      for (double& weight : centred->weight) weight += 1;
    }
    block_.expert_norms.assign(block_.experts.size(), after);
  }

  void read_norms() {
    if (spec_.has(kNormedOutput))
      block_.output_norm = norm("post_mlp_layernorm.weight ../post_mlp_layernorm.weight", hidden_);
    if (!spec_.has(kNormedExperts)) return;
    block_.shared_norm =
        norm("shared_experts.norm.weight shared_expert_output_norm.scale", hidden_);
    const RmsNorm all = norm("experts.post_expert_norm.weight expert_output_norm.scale",
                             std::ssize(block_.experts) * hidden_);
    for (auto first = all.weight.begin(); first != all.weight.end(); first += hidden_)
      block_.expert_norms.push_back({{first, first + hidden_}, all.epsilon});
  }

  void read_router() {
    Router& router = block_.router = spec_.router();
    if (stored_.has("gate.tid2eid")) {
      stored_.checkpoint().reject(
          stored_.full_name("gate.tid2eid"),
          "routes by the token's id; give topk_ids and topk_weights in the input");
    }
    const Index experts = std::ssize(block_.experts) + block_.identity_experts;
    const std::string_view module = stored_.first_of(kRouterModules);
    const std::string name(stored_.has(module) ? module : spec_.family().router_module);
    router.weights = read_linear(stored_, name, {experts, hidden_}).weights;
    if (spec_.has(kBiases)) router.bias = stored_.values(name + ".bias", experts);
    if (spec_.has_choice_bias()) {
      router.choice_bias =
          stored_.values(stored_.first_of(kChoiceBiases), experts - router.always_chosen);
    }
    if (spec_.has(kRoutedSharedExperts))
      router.scaling *= stored_.values("gate.global_scale", 1).front();
    if (spec_.has(kNormedRouter)) {
      router.input_norm = norm("router.scale", hidden_);
      router.logit_scale = 1 / std::sqrt(static_cast<double>(hidden_));
      router.expert_scales = stored_.values("router.per_expert_scale", experts);
    }
  }

  ModelSpec model_;
  BlockSpec spec_;
  StoredBlock stored_;
  Index hidden_ = 0;
  MoeBlock block_;
};

}  // namespace

MoeBlock read_moe_block(const Checkpoint& checkpoint, Index layer, bool with_router) {
  return Reader(checkpoint, layer).read(with_router);
}

}  // namespace qc
