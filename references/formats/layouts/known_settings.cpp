// The keys of each method's config. In a list, "key" may have any value: it is of no consequence,
// or a decoder reads it. "key=a|b" may have only those values.

#include "references/formats/layouts/known_settings.hpp"

#include <array>

#include <fmt/core.h>

#include "references/base/text.hpp"
#include "references/formats/layouts/decoder.hpp"

namespace qc {
namespace {

using KeyLists = std::initializer_list<std::string_view>;

/// Who wrote the checkpoint and how to run it, the key-value cache, and which modules are
/// quantized, which their tensors tell.
constexpr std::string_view kAnyMethod =
    "quant_method method version producer provider meta notes comment description "
    "dequantize run_compressed use_optimized_inference packed_modules_mapping "
    "kv_cache_scheme kv_cache_quant_algo kv_cache_dtype "
    "ignore ignored_layers exclude exclude_modules modules_to_convert modules_to_not_convert "
    "modules_in_block_to_quantize lm_head";

/// How GPTQ, AWQ and AutoRound searched for the codes, and which kernels transformers should use.
constexpr std::string_view kCalibration =
    "damp_percent damp_auto_increment true_sequential static_groups act_group_aware mse dataset "
    "tokenizer batch_size pad_token_id model_seqlen max_input_length cache_block_outputs "
    "block_name_to_quantize module_name_preceding_first_block model_name_or_path "
    "model_file_base_name autoround_version amp iters lr minmax_lr nsamples seqlen scale_dtype "
    "enable_minmax_tuning enable_norm_bias_tuning enable_quanted_input gradient_accumulate_steps "
    "low_gpu_mem_usage quant_block_list to_quant_block_names supported_types data_type=int "
    "act_bits=16 use_exllama disable_exllama exllama_config use_cuda_fp16 do_fuse "
    "fuse_max_seq_len modules_to_fuse";

constexpr std::string_view kGptqScheme = "bits group_size sym desc_act";
constexpr std::string_view kCompressedTensorsArguments =
    "num_bits type symmetric strategy group_size block_structure actorder scale_dtype zp_dtype "
    "observer observer_kwargs";

std::string spelling_of(const JsonView& value) {
  if (value.is_text()) return lower_case(value.text());
  if (value.is_boolean()) return value.boolean() ? "true" : "false";
  return value.is_number() ? fmt::format("{}", value.real()) : "set";
}

void require_one_of(const JsonView& value, std::string_view known) {
  if (!value.present() || std::ranges::count(split(known, '|'), spelling_of(value)) != 0) return;
  value.reject(fmt::format("is {}, which is not supported", spelling_of(value)));
}

void require_key(std::string_view key, const JsonView& value, KeyLists known) {
  if (!value.present() || ((value.is_list() || value.is_object()) && value.size() == 0)) return;
  for (const std::string_view list : known) {
    for (const std::string_view item : split(list, ' ')) {
      if (item == key) return;
      if (const std::size_t equals = item.find('='); item.substr(0, equals) == key)
        return require_one_of(value, item.substr(equals + 1));
    }
  }
  value.reject("may change what the weights compute, and is not supported");
}

void require_keys(const JsonView& object, KeyLists known) {
  // Where a list or a name stands in place of an object, no decoder takes the entry.
  if (!object.is_object()) return;
  for (const std::string& key : object.keys()) require_key(key, object[key], known);
}

void require_compressed_tensors(const JsonView& config) {
  require_keys(config, {kAnyMethod,
                        "config_groups format quantization_status global_compression_ratio "
                        "sparsity_config transform_config"});
  require_one_of(config["sparsity_config"]["format"], "dense");
  for (const JsonView& group : scheme_entries(config)) {
    require_keys(group, {"targets format weights input_activations"});
    require_keys(group["weights"], {kCompressedTensorsArguments, "dynamic=false"});
    require_keys(group["input_activations"], {kCompressedTensorsArguments, "dynamic"});
  }
  // A transform of weights is already in the stored ones. The other two are attention's.
  for (const auto& [name, transform] : config["transform_config"]["config_groups"].members()) {
    for (const JsonView& place : transform["apply"].items())
      require_one_of(place["location"], "weight_input|weight_output|q_attn|k_cache");
  }
}

void require_gptq(const JsonView& config) {
  require_keys(config, {kAnyMethod, kCalibration, kGptqScheme,
                        "format checkpoint_format is_marlin_format pack_dtype backend dynamic"});
  for (const auto& [pattern, entry] : config["dynamic"].members())
    require_keys(entry, {kCalibration, kGptqScheme});
}

void require_awq(const JsonView& config) {
  require_keys(config, {kAnyMethod, kCalibration,
                        "bits w_bit group_size q_group_size zero_point sym desc_act=false "
                        "format=gemm checkpoint_format=gemm pack_dtype=int32 dynamic "
                        "backend=auto|autoawq|auto_trainable|gemm|gemm_triton|marlin|torch_awq"});
  for (const auto& [pattern, entry] : config["dynamic"].members())
    require_keys(entry, {kCalibration});
}

void require_fp8(const JsonView& config) {
  require_keys(config, {kAnyMethod,
                        "activation_scheme=dynamic|static fmt weight_block_size expert_dtype=fp8 "
                        "scale_fmt=float|ue8m0 act_per_tensor=false weight_per_tensor=false",
                        // GPTQModel's.
                        "bits=8 group_size=-1 sym=true desc_act=false pack_dtype "
                        "format=float8_e4m3fn checkpoint_format=float8_e4m3fn weight_scale_method "
                        "weight_scale_semantics=inverse|multiplier"});
  if (const JsonView semantics = config["weight_scale_semantics"];
      config["weight_scale_method"].present() && !semantics.present()) {
    semantics.reject("is missing, so the scales may multiply or divide");
  }
}

void require_fbgemm(const JsonView& config) {
  require_keys(config, {kAnyMethod, "activation_scale_ub"});
}

void require_mxfp4(const JsonView& config) {
  require_keys(config, {kAnyMethod});
}

void require_modelopt(const JsonView& config) {
  constexpr std::string_view kScheme =
      "quant_algo group_size has_zero_point=false pre_quant_scale=false";
  require_keys(config, {kAnyMethod, kScheme, "quantization quantized_layers config_groups"});
  for (const auto& [module, entry] : config["quantized_layers"].members())
    require_keys(entry, {kScheme});
}

void require_quark(const JsonView& config) {
  constexpr std::string_view kTensor =
      "dtype qscheme ch_axis group_size block_size symmetric round_method scale_type scale_format "
      "scale_calculation_mode mx_element_dtype zero_point_type is_scale_quant observer_cls "
      "enable_buffer_reuse max_input_numel";
  require_keys(config, {kAnyMethod,
                        "global_quant_config layer_quant_config layer_type_quant_config export "
                        "algo_config quant_mode pack_method softmax_quant_spec "
                        "kv_cache_quant_config kv_cache_post_rope"});
  require_keys(config["export"],
               {"weight_format pack_method weight_merge_groups kv_cache_group min_kv_scale"});
  // These leave nothing to do at run time, as a rotation may.
  const JsonView algorithms = config["algo_config"];
  for (const JsonView& step : algorithms.is_list() ? algorithms.items() : std::vector{algorithms})
    require_one_of(step["name"], "awq|gptq|gptaq|qronos|smooth|smoothquant|autosmoothquant");
  for (const JsonView& layer : scheme_entries(config)) {
    // Quark states a quantized key-value cache as the outputs of these two modules.
    const bool cache = layer.key().ends_with("k_proj") || layer.key().ends_with("v_proj");
    require_keys(layer, {"weight input_tensors target_device", cache ? "output_tensors" : ""});
    if (!layer.is_object()) continue;
    require_keys(layer["weight"], {kTensor, "is_dynamic=false"});
    require_keys(layer["input_tensors"], {kTensor, "is_dynamic"});
  }
}

struct MethodSettings {
  std::string_view quant_method;
  void (*require)(const JsonView& config);
};

constexpr auto kMethodSettings = std::to_array<MethodSettings>({
    {"awq", require_awq},
    {"compressed-tensors", require_compressed_tensors},
    {"fbgemm_fp8", require_fbgemm},
    {"fp8", require_fp8},
    {"gptq", require_gptq},
    {"modelopt", require_modelopt},
    {"mxfp4", require_mxfp4},
    {"quark", require_quark},
});

}  // namespace

void require_known_settings(const JsonView& config) {
  if (!config.present()) return;
  const std::string method = quant_method_of(config);
  for (const MethodSettings& known : kMethodSettings) {
    if (known.quant_method == method) return known.require(config);
  }
  const JsonView named = config["quant_method"];
  named.reject("is " + named.text() + ", which is not supported");
}

bool scales_divide(const JsonView& config) {
  return lower_case(config["weight_scale_semantics"].text_or("")) == "inverse";
}

}  // namespace qc
