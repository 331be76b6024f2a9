// Whether the model has all of its layers, each layer its blocks, and the model its ends.

#include <algorithm>

#include <fmt/core.h>

#include "references/base/text.hpp"
#include "suites/tools/audit/checks.hpp"
#include "suites/tools/audit/layer_survey.hpp"

namespace qc::audit {
namespace {

bool is_inner_matrix(const Module* module) {
  return module->place.may_be_linear() && module->place.role != Role::kHead;
}

class CompletenessCheck {
 public:
  CompletenessCheck(const Model& model, Findings& findings) : survey_(model), findings_(findings) {
    for (const auto& [number, layer] : survey_.layers) makeups_.insert(layer.children_of(""));
    for (const std::string_view block : {"", "self_attn"}) find_usual_norms(block);
  }

  void run() {
    if (!check_names(survey_, findings_)) return;
    const bool has_only_ends = architecture_.has_usual_layers() && !survey_.outside.empty() &&
                               std::ranges::none_of(survey_.outside, is_inner_matrix);
    if ((survey_.layers.empty() && !has_only_ends) || (survey_.in_doubt && !survey_.is_usual) ||
        architecture_.may_skip_blocks()) {
      findings_.not_checked(
          "The config and the names of the tensors do not tell which layers there must be, so "
          "missing modules are not looked for.");
      return;
    }
    if (survey_.layers.empty()) survey_.stack = "model.layers";
    check_numbers();
    for (const auto& [number, layer] : survey_.layers) {
      if (architecture_.layers() == 0 || number < architecture_.layers()) check_layer(layer);
    }
    check_cache_scales(survey_, findings_);
    if (!survey_.is_usual && !survey_.layers.empty()) say_what_was_not_found();
    // A model with no prefix may be a base model or a draft model, which borrows both ends.
    if (mentions(survey_.stack, ".") || survey_.in_any_layer().contains("ffn_norm")) check_ends();
    check_other_parts();
  }

 private:
  void find_usual_norms(std::string_view block) {
    Index blocks = 0;
    std::map<std::string_view, Index> counts;
    for (const auto& [number, layer] : survey_.layers) {
      blocks += Index{layer.blocks.contains(block)};
      for (const std::string_view child : layer.children_of(block)) ++counts[child];
    }
    for (const auto& [child, count] : counts) {
      if (child.ends_with("norm") && 2 * count >= blocks)
        usual_norms_.push_back(path_of(block, child));
    }
  }

  void check_numbers() {
    std::set<Index> numbers;
    for (const auto& [number, layer] : survey_.layers) numbers.insert(number);
    Index count = architecture_.layers();
    if (count == 0) {
      findings_.not_checked("The config gives no number of layers, so the last may be missing.");
      if (!numbers.empty()) count = *numbers.rbegin() + 1;
    }
    const std::vector<Range> gaps = gaps_in(numbers, count);
    has_gaps_ = !gaps.empty();
    const std::string message =
        has_gaps_ ? fmt::format("{}, of the model's {}.", absent_runs("layer", gaps), count) : "";
    for (const Range gap : gaps) {
      findings_.error("missing-module", fmt::format("{}.{}", survey_.stack, gap.first), message,
                      LayerSurvey::kGapCause);
    }
  }

  void check_layer(const Layer& layer) {
    check_projections(survey_, layer, findings_);
    const bool has_experts = check_experts(survey_, layer, findings_);
    found_experts_ = found_experts_ || has_experts;
    if (survey_.is_usual) {
      check_usual_blocks(layer, has_experts);
    } else {
      check_against_other_layers(layer);
    }
  }

  void check_usual_blocks(const Layer& layer, bool has_experts) {
    const Names& top = layer.children_of("");
    if (!has_any(top, {"self_attn", "linear_attn"})) {
      missing(layer, architecture_.attends_in(layer.number) ? "self_attn" : "linear_attn",
              "Every layer has attention");
    }
    if (!has_experts && !has_any(top, feed_forward_names()))
      missing(layer, architecture_.family()->moe_block, "Every layer has a feed-forward block");
    for (const std::string& norm : usual_norms_) {
      const std::string_view block = parent_of(norm);
      if (layer.blocks.contains(block) && !layer.children_of(block).contains(last_segment(norm)))
        missing(layer, norm, "Other layers have it");
    }
  }

  /// A hybrid model puts another block in the place of one, or leaves out its norm too.
  void check_against_other_layers(const Layer& layer) {
    const Names& top = layer.children_of("");
    for (const Words* kind : {&mixer_names(), &feed_forward_names()}) {
      if (has_any(top, *kind)) continue;
      for (const std::string_view block : *kind) {
        Names whole = top;
        whole.insert(block);
        if (!makeups_.contains(whole)) continue;
        missing(layer, block, "Layers that are otherwise the same have it");
        if (block == "mixer") return;
        break;
      }
    }
  }

  void say_what_was_not_found() {
    const auto not_found = [&](std::string_view what) {
      findings_.not_checked(fmt::format(
          "No layer has {} under a name that is known, so what is missing there is not found.",
          what));
    };
    if (!has_any(survey_.in_any_layer(), mixer_names())) not_found("attention");
    if (!has_any(survey_.in_any_layer(), feed_forward_names()) &&
        !survey_.in_any_layer().contains("fc1") && !found_experts_)
      not_found("a feed-forward block");
    const bool plans_experts =
        std::ranges::any_of(survey_.model.plan.layers,
                            [](const LayerPlan& layer) { return layer.has(Block::kExpert); });
    if (plans_experts && architecture_.experts() > 1 && !found_experts_)
      not_found("the config's experts");
    const auto lacks_gate = [](const auto& block) {
      return is_feed_forward(block.first) && block.second.contains("up_proj") &&
             !has_any(block.second, {"gate_proj", "linear_gate", "experts"});
    };
    if (architecture_.uses_silu() && std::ranges::any_of(survey_.children_anywhere, lacks_gate))
      not_found("the gate projection that SiLU usually has");
  }

  void check_ends() {
    const auto has = [&](auto is_it) { return std::ranges::any_of(survey_.outside, is_it); };
    const auto has_role = [&](Role role) {
      return has([&](const Module* module) { return place_of(module->name(), {}).role == role; });
    };
    // In another architecture, any other matrix may be the one.
    if (!survey_.is_usual && has(is_inner_matrix)) return;
    const std::string_view model = parent_of(survey_.stack);
    const bool has_own_names = model.empty();
    const bool may_be_tied = has_role(Role::kHead) && !architecture_.has_own_head();
    if (!has_role(Role::kEmbedding) && !may_be_tied)
      missing_end(has_own_names ? "tok_embeddings" : path_of(model, "embed_tokens"),
                  "The checkpoint has no embedding.");
    if (!has_role(Role::kHead) && architecture_.has_own_head()) {
      missing_end(
          has_own_names ? "output" : "lm_head",
          "The config does not tie the head to the embedding, but the checkpoint has no head.");
    }
    const Names& top = survey_.in_any_layer();
    if (survey_.is_usual && top.contains("post_attention_layernorm") &&
        !has([](const Module* module) { return mentions(module->name(), "norm"); }))
      missing_end(path_of(model, "norm"), "The checkpoint has no norm after its last layer.");
  }

  /// Quantizers that load only the language model save only that, and keep the whole config.
  void check_other_parts() {
    const auto has = [&](Region region) {
      return std::ranges::any_of(survey_.model.modules, [&](const Module& module) {
        return module.place.region == region;
      });
    };
    const JsonView& root = survey_.model.root;
    const JsonView classes = root["architectures"];
    const bool builds_tower =
        classes.is_list() && std::ranges::any_of(classes.items(), [](const JsonView& name) {
          return name.is_text() && name.text().ends_with("ForConditionalGeneration");
        });
    const JsonView text_only = root["language_model_only"];
    // Another architecture may have a name for its tower that is not known.
    if (survey_.is_usual && architecture_.has_vision() && builds_tower && !has(Region::kTower) &&
        !(text_only.is_boolean() && text_only.boolean()) &&
        std::ranges::none_of(survey_.outside, is_inner_matrix)) {
      missing_end("vision_config",
                  "The config has a vision_config, but the checkpoint has no vision tower.");
    }
    const JsonView drafts =
        architecture_.settings().first_of({"num_nextn_predict_layers", "mtp_num_hidden_layers"});
    if (drafts.is_integer() && drafts.integer() > 0 && !has(Region::kDraft) && !has_gaps_) {
      findings_.warn(
          "missing-module", "",
          fmt::format(
              "The config has {} for multi-token prediction, but the checkpoint has none, so "
              "speculative decoding cannot use them.",
              counted(drafts.integer(), "layer")));
    }
  }

  void missing(const Layer& layer, std::string_view name, std::string_view reason) {
    survey_.report_missing(layer, name, no_weights(reason), findings_);
  }

  void missing_end(std::string name, std::string message) {
    findings_.error("missing-module", std::move(name), std::move(message),
                    has_gaps_ ? LayerSurvey::kGapCause : "");
  }

  LayerSurvey survey_;
  const ModelSpec& architecture_ = survey_.architecture;
  Findings& findings_;
  /// The different sets of children that layers have.
  std::set<Names> makeups_;
  /// The norms that at least half of the layers have.
  std::vector<std::string> usual_norms_;
  bool found_experts_ = false;
  bool has_gaps_ = false;
};

}  // namespace

void check_completeness(const Model& model, Findings& findings) {
  if (model.evidence != Evidence::kConfig) CompletenessCheck(model, findings).run();
}

}  // namespace qc::audit
