#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/json.hpp"

namespace qc {

struct ModuleSelection;

/// One `quant_method`, as a reader of its configs sees it.
struct Method {
  std::string_view id;
  /// The file beside config.json in which its tool saves the settings, if it has its own.
  std::string_view sidecar;
  /// Whether settings that name no method are this one's.
  bool (*implied_by)(const JsonView& settings) = nullptr;
  /// Calls require_keys() on each object of the config.
  void (*require_known)(const JsonView& config) = nullptr;
  /// The places of the config that each name a scheme. Null: the config itself.
  std::vector<JsonView> (*scheme_entries)(const JsonView& config) = nullptr;
  /// One of those that lacks this key leaves the weights float.
  std::string_view weights_key;
  /// Reads which modules the config quantizes, and how.
  void (*select)(const JsonView& config, ModuleSelection& selection) = nullptr;
  /// An entry that excludes only this module, which engines may know as `fused`. Null: its name.
  std::string (*entry_for)(const std::string& module, const std::string& fused) = nullptr;
  /// An entry that excludes a name in which `*` is any number, if the method can say that.
  std::optional<std::string> (*entry_for_all)(const std::string& name) = nullptr;
};

// Listed in method.cpp.
extern const Method kGptqMethod, kAwqMethod, kQuarkMethod, kCompressedTensorsMethod,
    kModelOptMethod, kFp8Method, kFbgemmMethod, kMxFp4Method, kMxFp8Method, kAutoRoundMethod,
    kBitsAndBytesMethod, kMlxMethod;

/// The files in which tools save settings beside config.json. Earlier ones overrule later ones.
std::vector<std::string_view> sidecar_names();
/// Settings that a tool saved in a form of its own, in the form of a `quantization_config`.
JsonView flattened(const JsonView& settings);
/// The method that settings state, or else imply. Empty if it cannot be told.
std::string implied_method(const JsonView& settings);

/// The `quant_method` as a Method spells it, or empty. ModelConfig fills in one that is implied.
std::string quant_method_of(const JsonView& config);
/// Null if the config names none that is known.
const Method* find_method(const JsonView& config);
/// The same, but throws InputError.
const Method& method_of(const JsonView& config);

/// Throws InputError, naming the key, unless a `quantization_config` has only keys and values that
/// its method is known to have. Any other could change what the stored tensors mean, as an online
/// rotation does. An absent config passes, and so does a key that is null or empty.
void require_known_settings(const JsonView& config);

/// Whether the codes are divided by their scales, as in GPTQModel's FP8, and not multiplied.
bool scales_divide(const JsonView& config);

// What the methods share.

/// Who wrote the checkpoint and how to run it, the key-value cache, and which modules are
/// quantized, which their tensors tell.
inline constexpr std::string_view kKeysOfAnyMethod =
    "quant_method method version producer provider meta notes comment description "
    "dequantize run_compressed use_optimized_inference packed_modules_mapping "
    "kv_cache_scheme kv_cache_quant_algo kv_cache_dtype "
    "ignore ignored_layers exclude exclude_modules modules_to_convert modules_to_not_convert "
    "modules_in_block_to_quantize lm_head";

/// How GPTQ, AWQ and AutoRound searched for the codes, and which kernels transformers should use.
inline constexpr std::string_view kCalibrationKeys =
    "damp_percent damp_auto_increment true_sequential static_groups act_group_aware mse dataset "
    "tokenizer batch_size pad_token_id model_seqlen max_input_length cache_block_outputs "
    "block_name_to_quantize module_name_preceding_first_block model_name_or_path "
    "model_file_base_name autoround_version amp iters lr minmax_lr nsamples seqlen scale_dtype "
    "enable_minmax_tuning enable_norm_bias_tuning enable_quanted_input gradient_accumulate_steps "
    "low_gpu_mem_usage quant_block_list to_quant_block_names supported_types data_type=int "
    "act_bits=16 use_exllama disable_exllama exllama_config use_cuda_fp16 do_fuse "
    "fuse_max_seq_len modules_to_fuse";

/// In a list of `known` keys, "key" may have any value: it is of no consequence, or a decoder reads
/// it. "key=a|b" may have only those values.
void require_keys(const JsonView& object, std::initializer_list<std::string_view> known);
/// `known` is "a|b". An absent value passes.
void require_one_of(const JsonView& value, std::string_view known);
/// `entries`, and then the members of `table`.
std::vector<JsonView> with_members(const JsonView& table, std::vector<JsonView> entries = {});

}  // namespace qc
