// Engines build each matrix from the config's sizes, so one of another size does not load, however
// well its tensors agree with each other. Pruning, padding and a resized vocabulary leave such.

#include <fmt/core.h>

#include "suites/tools/audit/checks.hpp"

namespace qc::audit {
namespace {

struct ExpectedSize {
  /// 0 where the config does not settle it.
  MatrixSize size;
  /// The keys that it comes from, beside the hidden size.
  std::string_view keys;
};

std::optional<ExpectedSize> expected_of_projection(const Model& model, const Module& module) {
  const PlannedLinear* linear = model.planned(module);
  if (linear == nullptr || linear->block == Block::kRecurrent) return std::nullopt;
  ExpectedSize expected{{linear->outputs, linear->inputs}, "width of the block"};
  const ModelSpec& architecture = model.architecture;
  if (linear->block == Block::kAttention) {
    expected.keys = "heads";
    // Where the config is silent, each architecture has a default of its own.
    const auto states = [&](std::string_view key) {
      return architecture.settings()[key].present();
    };
    const bool is_stated =
        architecture.has_latent_attention()
            ? states("qk_nope_head_dim") && states("qk_rope_head_dim") && states("v_head_dim")
            : states("head_dim") && states("num_key_value_heads");
    if (!is_stated) return std::nullopt;
  }
  return expected;
}

std::optional<ExpectedSize> expected_of(const Model& model, const Module& module) {
  const ModelSpec& architecture = model.architecture;
  const std::string_view last = last_segment(module.name());
  // An encoder beside the language model has sizes of its own.
  const bool is_inner = module.name().starts_with(model.main_stack);
  const bool is_end = model.main_stack.starts_with(parent_of(module.name()));
  if (!is_inner && !is_end) return std::nullopt;
  if (last == "embed_tokens" || last == "lm_head" || last == "tok_embeddings") {
    const JsonView stated = architecture.settings()["vocab_size"];
    // A draft model's head may have a vocabulary of its own.
    const bool is_stated =
        stated.is_integer() && !architecture.settings()["draft_vocab_size"].present();
    return ExpectedSize{{is_stated ? stated.integer() : 0, architecture.hidden()}, "vocab_size"};
  }
  if (module.place.role == Role::kRouter && (last == "gate" || last == "router"))
    return ExpectedSize{{architecture.experts(), architecture.hidden()}, "number of experts"};
  return expected_of_projection(model, module);
}

}  // namespace

void check_size(const Model& model, const Module& module, Findings& findings) {
  if (model.evidence != Evidence::kHeaders || !model.architecture.has_usual_layers()) return;
  if (module.place.region != Region::kText || module.storage == Storage::kNothing) return;
  const std::optional<ExpectedSize> expected = expected_of(model, module);
  // Stacked experts are often padded, and stored either way round.
  if (!expected || module.weights()->header->shape.size() != 2) return;
  const std::optional<MatrixSize> size = model.size_of(module);
  if (!size) return;
  // A word that is partly filled counts as full.
  const Index slack = module.storage == Storage::kPacked ? 15 : 0;
  const auto fits = [&](Index stored, Index stated) {
    return stated == 0 || (stored >= stated && stored - stated <= slack);
  };
  // A gate of attention's output lies beside the queries.
  const bool has_gate =
      last_segment(module.name()) == "q_proj" && size->rows == 2 * expected->size.rows;
  if ((has_gate || fits(size->rows, expected->size.rows)) && fits(size->cols, expected->size.cols))
    return;
  const auto or_stored = [](Index stated, Index stored) { return stated == 0 ? stored : stated; };
  findings.error(
      "misshapen-tensor", module.name(),
      fmt::format(
          "Its {}, which is a matrix of {}, but the config's hidden_size and {} make that {}.",
          describe(*module.weights()), to_string(Shape{size->rows, size->cols}), expected->keys,
          to_string(Shape{or_stored(expected->size.rows, size->rows),
                          or_stored(expected->size.cols, size->cols)})),
      std::string(expected->keys));
}

}  // namespace qc::audit
