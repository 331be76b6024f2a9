#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "references/base/limits.hpp"
#include "references/base/text.hpp"
#include "references/formats/gguf_parts.hpp"
#include "references/formats/weight_files.hpp"
#include "references/model/gguf_experts.hpp"
#include "suites/tools/compare/catalog.hpp"
#include "suites/tools/compare/keys.hpp"
#include "suites/tools/compare/mapped_pages.hpp"

namespace qc::compare {
namespace {

namespace fs = std::filesystem;

struct Renaming {
  std::string_view in_gguf;
  std::string_view key;
};

constexpr auto kRenamings = std::to_array<Renaming>({
    {"token_embd", kEmbeddingKey},
    {"output", kHeadKey},
    {"output_norm", "norm"},
    {"attn_norm", "input_layernorm"},
    {"post_attention_norm", "post_attention_layernorm"},
    {"ffn_norm", "post_attention_layernorm"},
    {"post_ffw_norm", "post_feedforward_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_qkv", "self_attn.qkv_proj"},
    {"attn_output", "self_attn.o_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_sinks", "self_attn.sinks"},
    {"attn_q_a", "self_attn.q_a_proj"},
    {"attn_q_b", "self_attn.q_b_proj"},
    {"attn_q_a_norm", "self_attn.q_a_layernorm"},
    {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
    {"attn_kv_b", "self_attn.kv_b_proj"},
    {"attn_kv_a_norm", "self_attn.kv_a_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_gate_inp", "mlp.gate"},
    {"ffn_gate_exps", "mlp.experts.gate_proj"},
    {"ffn_up_exps", "mlp.experts.up_proj"},
    {"ffn_gate_up_exps", "mlp.experts.gate_up_proj"},
    {"ffn_down_exps", "mlp.experts.down_proj"},
    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
    {"ffn_gate_shexp", "mlp.shared_experts.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_experts.up_proj"},
    {"ffn_down_shexp", "mlp.shared_experts.down_proj"},
    {"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"},
});

// Values of general.architecture, by what the converter does to them.
constexpr std::string_view kInterleaved =
    "llama deci granite granitemoe olmo minicpm smollm3 arcee deepseek";
constexpr std::string_view kWithOneAdded = "gemma gemma2 gemma3";
constexpr std::string_view kUnchanged =
    "qwen2 qwen2moe qwen2vl qwen3 qwen3moe qwen3vl qwen3vlmoe phi3 phimoe olmo2 olmoe gpt-oss "
    "deepseek2 glm4moe llama4";

class Reader {
 public:
  explicit Reader(const GgufParts& parts) : parts_(parts) {
    std::vector<Bytes> tensors;
    for (const GgufTensor* tensor : parts.tensors()) tensors.push_back(tensor->stored.bytes());
    pages_ = std::make_shared<MappedPages>(std::move(tensors));
  }

  /// It has the model's settings.
  const GgufFile& first() const { return *parts_.files().front(); }

  std::vector<Parameter> read() && {
    for (const GgufFile* file : parts_.files()) {
      for (const GgufTensor& tensor : file->tensors()) add(*file, tensor);
    }
    return std::move(parameters_);
  }

 private:
  const GgufTensor* find(std::optional<Index> layer, std::string_view role) const {
    return parts_.find(fmt::format("blk.{}.{}.weight", layer.value_or(0), role));
  }

  std::string key_for(const GgufTensor& tensor) const {
    const GgufName name(tensor.name);
    std::string key = name.role.substr(0, name.role.rfind(".weight"));
    for (const auto& [in_gguf, renamed] : kRenamings) {
      if (in_gguf != key && in_gguf != stem_of(key)) continue;
      std::string_view meant = renamed;
      if (in_gguf == "ffn_norm" && find(name.layer, "post_attention_norm") != nullptr)
        meant = "pre_feedforward_layernorm";
      // Phi-3 keeps its gate in the same tensor.
      if (const GgufTensor* down = in_gguf == "ffn_up" ? find(name.layer, "ffn_down") : nullptr;
          down != nullptr && tensor.shape.front() == 2 * down->shape.back() &&
          find(name.layer, "ffn_gate") == nullptr)
        meant = "mlp.gate_up_proj";
      key.replace(0, in_gguf.size(), meant);
      break;
    }
    return name.layer ? fmt::format("layers.{}.{}", *name.layer, key) : key;
  }

  /// `shape` is that of the whole tensor, or of one expert.
  Parameter slice_of(const GgufTensor& tensor, const Shape& shape, Index expert) const {
    if (!tensor.decodable()) return {.unreadable = "its type is not supported"};
    const Index rows = element_count(shape) / shape.back();
    SharedBlocks blocks = tensor.rows({expert * rows, rows});
    const Tensor stored = blocks->stored();
    const bool weighted = first().integer("quantize.imatrix.entries_count").has_value();
    Parameter parameter{.values = decoded_matrix(rows, shape.back(), [blocks] { return blocks; }),
                        .precision = precision_of(*tensor.type, weighted)};
    std::string type(tensor.type->id);
    std::ranges::transform(type, type.begin(), [](char letter) { return std::toupper(letter); });
    if (const std::optional<DType> dtype = dtype_in_safetensors(type)) {
      parameter =
          float_parameter({*dtype, shape, std::shared_ptr<const std::byte>(blocks, stored.data())});
    }
    parameter.values = releasing(std::move(parameter.values), pages_, {stored.bytes()});
    return parameter;
  }

  void add(const GgufFile& file, const GgufTensor& tensor) {
    if (element_count(tensor.shape) == 0) return;
    const std::string key = key_for(tensor);
    const bool stacked = block_of(key).ends_with(".experts") && tensor.shape.size() > 1;
    const Shape shape(tensor.shape.begin() + (stacked ? 1 : 0), tensor.shape.end());
    const Index count = stacked ? tensor.shape.front() : 1;
    require_few_enough_tensors(std::ssize(parameters_) + count, file.path());
    for (Index expert = 0; expert < count; ++expert) {
      Parameter& parameter = parameters_.emplace_back(slice_of(tensor, shape, expert));
      parameter.module = stem_of(tensor.name.substr(0, tensor.name.rfind(".weight")));
      parameter.key = stacked ? expert_key(key, expert) : key;
      if (stacked) parameter.part = fmt::format("expert {}", expert);
    }
  }

  const GgufParts& parts_;
  std::shared_ptr<const MappedPages> pages_;
  std::vector<Parameter> parameters_;
};

}  // namespace

Catalog gguf_catalog(const fs::path& file) {
  const GgufFile given(file);
  const GgufParts parts(given);
  if (parts.is_renamed()) {
    throw InputError(file, fmt::format("is one of the {} parts of a split model, and its name does "
                                       "not tell which the others are",
                                       parts.count()));
  }
  parts.require_all();
  Catalog catalog;
  for (const GgufFile* part : parts.files()) catalog.inputs.push_back(part->path());
  Reader reader(parts);
  const std::string architecture = reader.first().text("general.architecture").value_or("");
  Conversion& conversion = catalog.conversion.emplace();
  conversion.interleaves_heads = lists(kInterleaved, architecture);
  conversion.adds_one_to_norms = lists(kWithOneAdded, architecture);
  conversion.known = conversion.interleaves_heads || conversion.adds_one_to_norms ||
                     lists(kUnchanged, architecture);
  const auto count = [&](std::string_view key) {
    return std::clamp<Index>(reader.first().model_integer(key).value_or(0), 0, limits::kTensors);
  };
  catalog.heads = count("attention.head_count");
  catalog.key_value_heads = count("attention.head_count_kv");
  catalog.parameters = std::move(reader).read();
  return catalog;
}

}  // namespace qc::compare
