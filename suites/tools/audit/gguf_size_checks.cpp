// llama.cpp works out each tensor's shape from the metadata, and refuses a file that has another.

#include <fmt/core.h>

#include "references/base/limits.hpp"
#include "references/base/text.hpp"
#include "references/model/gguf_experts.hpp"
#include "suites/tools/audit/gguf_model.hpp"

namespace qc::audit {
namespace {

/// The side of a matrix that is not the hidden state's.
struct Width {
  /// 0 if the metadata does not settle it.
  Index size = 0;
  /// Where it comes from.
  std::string_view source;
};

/// A size in the metadata. 0 if it is absent, a list with one for each layer, or too large.
Index stated(const GgufFile& first, std::string_view key) {
  const Index size = first.model_integer(key).value_or(0);
  return size > 0 && size <= limits::kModelSize ? size : 0;
}

Width width_of_heads(const GgufFile& first, std::string_view role) {
  const Index heads = stated(first, "attention.head_count");
  if (heads == 0 || stated(first, "attention.kv_lora_rank") > 0) return {};
  const bool of_keys = role == "attn_q" || role == "attn_k";
  Index head = stated(first, of_keys ? "attention.key_length" : "attention.value_length");
  if (head == 0) head = stated(first, "embedding_length") / heads;
  if (role == "attn_q" || role == "attn_output")
    return {heads * head, "head_count and the length of a head"};
  const std::string key = "attention.head_count_kv";
  if (first.array_size(*first.text("general.architecture") + "." + key)) return {};
  return {first.model_integer(key) ? stated(first, key) * head : heads * head,
          "head_count_kv and the length of a head"};
}

/// The width that the metadata gives a projection. Nothing if the role's shape is not known.
std::optional<Width> width_of(const GgufFile& first, std::string_view role) {
  if (role == "token_embd" || role == "output") {
    if (const std::optional<Index> tokens = first.array_size("tokenizer.ggml.tokens"))
      return Width{*tokens, "the tokenizer's tokens"};
    return Width{stated(first, "vocab_size"), "vocab_size"};
  }
  if (!has_plain_layers(first)) return std::nullopt;
  if (lists("attn_q attn_k attn_v attn_output", role)) return width_of_heads(first, role);
  if (lists("ffn_gate ffn_up ffn_down", role))
    return Width{stated(first, "feed_forward_length"), "feed_forward_length"};
  if (lists("ffn_gate_exps ffn_up_exps ffn_down_exps", role))
    return Width{stated(first, "expert_feed_forward_length"), "expert_feed_forward_length"};
  if (role == "ffn_gate_inp") return Width{stated(first, "expert_count"), "expert_count"};
  return std::nullopt;
}

}  // namespace

void check_gguf_size(const GgufFile& first, const GgufTensor& tensor, Findings& findings) {
  if (!tensor.name.ends_with(kGgufWeightSuffix) || tensor.shape.size() < 2) return;
  const GgufName name(tensor.name);
  const std::string role = gguf_module_of(name.layer ? name.role : tensor.name);
  // Only a plain model's head is known to be as large as its embedding.
  if (role == "output" && !has_plain_layers(first)) return;
  const std::optional<Width> width = width_of(first, role);
  if (!width) return;
  const bool closes = role == "attn_output" || role.starts_with("ffn_down");
  const Index rows = tensor.shape[tensor.shape.size() - 2];
  const auto require = [&](Index stored, Index expected, std::string_view source) {
    if (expected == 0 || stored == expected) return true;
    findings.error("misshapen-tensor", gguf_module_of(tensor.name),
                   fmt::format("It is {}, but by {} its {} should be {}.", to_string(tensor.shape),
                               source, stored, expected),
                   std::string(source));
    return false;
  };
  if (require(closes ? rows : tensor.shape.back(), stated(first, "embedding_length"),
              "embedding_length"))
    require(closes ? tensor.shape.back() : rows, width->size, width->source);
}

}  // namespace qc::audit
