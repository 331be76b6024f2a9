#include <algorithm>

#include <fmt/core.h>

#include "suites/tools/audit/layer_survey.hpp"

namespace qc::audit {
namespace {

const Needs& mixer_needs() {
  static const Words outputs{"o_proj", "out_proj",    "dense",      "wo", "c_proj",
                             "proj",   "output",      "o_a_proj",   "Wo", "o",
                             "out",    "output_proj", "linear_proj"};
  static const Words queries{"q_proj", "q_b_proj", "qkv_proj", "q_gate_proj"};
  static const Needs needs{
      {{"q_proj"}, outputs},
      {{"qkv_proj"}, outputs},
      {{"q_b_proj"}, outputs},
      {{"q_gate_proj"}, outputs},
      {{"W_pack"}, outputs},
      {{"k_proj", "v_proj"}, queries},
      {{"q_proj", "v_proj"}, {"k_proj"}},
      {{"q_a_proj"}, {"q_b_proj", "q_gate_proj"}},
      {{"q_b_proj"}, {"q_a_proj", "fused_qkv_a_proj"}},
      {{"kv_a_proj_with_mqa"}, {"kv_b_proj", "k_b_proj", "embed_q"}},
      {{"kv_a_proj_with_mqa"}, queries},
      {{"kv_b_proj"}, {"kv_a_proj_with_mqa", "kv_a_proj", "fused_qkv_a_proj"}},
      {{"wq"}, {"wo"}},
      {{"wk", "wv"}, {"wq"}},
      {{"wq", "wv"}, {"wk"}},
      {{"wq", "wk"}, {"wv"}},
      {{"wq_a"}, {"wq_b"}},
      {{"wq_b"}, {"wq_a"}},
      {{"wq_b"}, {"wo", "wo_b"}},
      {{"wo_a"}, {"wo_b"}},
      {{"wo_b"}, {"wo_a"}},
      {{"wkv_a_with_mqa"}, {"wkv_b"}},
      {{"wkv_a_with_mqa"}, {"wq", "wq_b"}},
      {{"wkv_b"}, {"wkv_a_with_mqa", "wkv_a"}},
      {{"wqkv"}, {"wo"}},
      {{"c_attn"}, {"c_proj"}},
      {{"query_key_value"}, {"dense", "o_proj", "out_proj"}},
      {{"in_proj"}, {"out_proj", "o_proj"}},
      {{"conv1d", "out_proj"}, {"in_proj", "in_proj_qkv", "in_proj_qkvz", "q_proj"}},
  };
  return needs;
}

const Needs& feed_forward_needs() {
  static const Needs needs{
      {{"gate_proj"}, {"up_proj"}},
      {{"up_proj"}, {"down_proj"}},
      {{"gate_up_proj"}, {"down_proj"}},
      {{"down_proj"}, {"up_proj", "gate_up_proj"}},
      {{"w3"}, {"w1"}},
      {{"w1"}, {"w2"}},
      {{"w2"}, {"w1", "w12", "w13"}},
      {{"fc1"}, {"fc2"}},
      {{"fc2"}, {"fc1"}},
      {{"c_fc"}, {"c_proj"}},
      {{"dense_h_to_4h"}, {"dense_4h_to_h"}},
      {{"dense_4h_to_h"}, {"dense_h_to_4h"}},
      {{"input_linear"}, {"output_linear"}},
      {{"output_linear"}, {"input_linear"}},
  };
  return needs;
}

/// Whether a child of a block is known to play a part of its own, and so stands for no other.
bool has_known_part(std::string_view child) {
  static const Names known = [] {
    Names names{"g_proj",  "g_a_proj",  "g_b_proj",  "f_a_proj",  "f_b_proj",   "b_proj", "x_proj",
                "dt_proj", "in_proj_z", "in_proj_a", "in_proj_b", "in_proj_ba", "wkv"};
    for (const Needs* needs : {&mixer_needs(), &feed_forward_needs()}) {
      for (const Need& need : *needs) {
        names.insert(need.given.begin(), need.given.end());
        names.insert(need.one_of.begin(), need.one_of.end());
      }
    }
    return names;
  }();
  return known.contains(child);
}

class ProjectionCheck : LayerCheck {
 public:
  using LayerCheck::LayerCheck;

  void run() {
    Names doubtful;
    for (const auto& [name, module] : layer_.modules) {
      const std::string_view child = last_segment(name);
      if (child != name && module->weights() != nullptr && module->place.may_be_linear() &&
          module->place.role != Role::kRouter && !has_known_part(child))
        doubtful.insert(name.substr(0, name.rfind('.')));
    }
    for (const auto& [block, children] : layer_.blocks)
      check_block(block, children, doubtful.contains(block));
  }

 private:
  /// `has_stranger`: it has a matrix that may be the missing one under another name.
  void check_block(std::string_view block, const Names& children, bool has_stranger) {
    Needs needs = needs_of(block, children);
    // An output needs an input: the one that the same block has in other layers.
    if (std::ranges::count(mixer_names(), block) != 0) {
      Words inputs{"q_proj", "q_b_proj",        "q_gate_proj", "qkv_proj",
                   "W_pack", "query_key_value", "in_proj"};
      const Names& anywhere = survey_.children_anywhere.at(std::string(block));
      std::erase_if(inputs, [&](std::string_view input) { return !anywhere.contains(input); });
      for (const std::string_view output : {"o_proj", "out_proj", "dense"}) {
        if (!inputs.empty() && !has_stranger) needs.push_back({{output}, inputs});
      }
    }
    for (const std::string_view name : unmet(needs, children)) {
      if (has_stranger && !survey_.children_anywhere.at(without_numbers(block)).contains(name)) {
        findings_.warn("not-checked", path_of(layer_.name, path_of(block, name)),
                       "It is absent, but a matrix whose name is not known may take its place.");
      } else {
        missing(path_of(block, name), "The rest of its block needs it");
      }
    }
  }

  Needs needs_of(std::string_view block, const Names& children) const {
    // OPT has no block around these two.
    if (block.empty()) return {{{"fc1"}, {"fc2"}}, {{"fc2"}, {"fc1"}}};
    Needs needs;
    if (std::ranges::count(mixer_names(), block) != 0) {
      if (survey_.is_usual) needs = usual_mixer_needs(block);
      std::ranges::copy(mixer_needs(), std::back_inserter(needs));
      if (!architecture_.takes_keys_for_values())
        needs.push_back({{"q_proj", "k_proj"}, {"v_proj"}});
    }
    // Projections beside the experts lead into and out of a latent space, and have no gate.
    if (!is_feed_forward(block) || children.contains("experts")) return needs;
    std::ranges::copy(feed_forward_needs(), std::back_inserter(needs));
    if (survey_.is_usual ||
        has_any(survey_.children_anywhere.at(without_numbers(block)), {"gate_proj", "w3"})) {
      needs.push_back({{"up_proj"}, {"gate_proj"}});
      needs.push_back({{"w1"}, {"w3"}});
    }
    return needs;
  }

  Needs usual_mixer_needs(std::string_view block) const {
    if (block == "linear_attn") {
      return {{{"in_proj_ba"}, {"in_proj_qkvz"}},
              {{}, {"in_proj_qkv", "in_proj_qkvz"}},
              {{"in_proj_qkvz"}, {"in_proj_ba"}},
              {{"in_proj_qkv"}, {"in_proj_z"}},
              {{"in_proj_qkv"}, {"in_proj_a"}},
              {{"in_proj_qkv"}, {"in_proj_b"}},
              {{}, {"conv1d"}},
              {{}, {"out_proj"}}};
    }
    if (block != "self_attn") return {};
    if (architecture_.has_latent_attention())
      return {{{}, {"kv_a_proj_with_mqa", "fused_qkv_a_proj"}}};
    return {
        {{}, {"q_proj", "qkv_proj"}}, {{}, {"k_proj", "qkv_proj"}}, {{}, {"v_proj", "qkv_proj"}}};
  }
};

}  // namespace

void check_projections(const LayerSurvey& survey, const Layer& layer, Findings& findings) {
  ProjectionCheck(survey, layer, findings).run();
}

}  // namespace qc::audit
