#include "builtin/loader/scheme.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include <quantcheck/mutation.hpp>

#include "builtin/loader/json.hpp"

namespace builtin {
namespace {

using Result = std::optional<Scheme>;

using enum CodeType;

const Scheme kFp8PerTensor{Layout::kRows, kE4m3fn, 8, 0, 0};
const Scheme kFp8PerChannel{Layout::kRows, kE4m3fn, 8, 0, 1};

const Scheme kNvfp4{Layout::kRows, kE2m1, 4, 16};

Result row_of(const std::map<std::string, Scheme>& table, const std::string& name) {
  const auto row = table.find(name);
  return row == table.end() ? std::nullopt : Result(row->second);
}

Scheme mx(CodeType type, int bits) {
  return {Layout::kRows, type, bits, 32};
}

/// One-byte codes, with a scale for each `unit`: a tensor, a channel, a block, or a group of
/// integers.
Result bytes_by(CodeType type, const std::string& unit, int group_size,
                const std::vector<int>& block) {
  if (unit == "tensor") return Scheme{Layout::kRows, type, 8, 0, 0};
  if (unit == "channel") return Scheme{Layout::kRows, type, 8, 0, 1};
  if (unit == "group" && group_size > 0 && type == kSigned)
    return Scheme{Layout::kRows, type, 8, group_size, 1};
  if (unit != "block" || block.size() != 2 || std::ranges::min(block) < 1) return std::nullopt;
  return Scheme{Layout::kRows, type, 8, block[1], block[0]};
}

/// The name of compressed-tensors' int8 `input_activations`. Empty for any others.
std::string int8_format(const Json& input) {
  if (get(input, "num_bits", 8) != 8 || get(input, "type", "int") != "int") return "";
  std::string unit = get(input, "strategy", "");
  if (unit == "group") unit += std::to_string(get(input, "group_size", 0));
  if (get(input, "dynamic", Json()) != true) unit = unit == "tensor" ? "static" : "";
  if (unit.empty()) return "";
  return "int8-" + unit + (get(input, "symmetric", true) ? "" : "-asymmetric");
}

/// Only symmetric ones. With 8 bits they are W8A8.
Result integer_bytes(const Json& group, Result scheme) {
  const Json weights = get(group, "weights", Json::object());
  const int bits = get(weights, "num_bits", 8);
  if (!scheme || (bits != 4 && bits != 8) || !get(weights, "symmetric", true) ||
      get(weights, "dynamic", Json(false)) != false ||
      !get(group, "output_activations", Json()).is_null())
    return std::nullopt;
  scheme->bits = bits;
  if (bits == 4) return scheme;
  scheme->activations = int8_format(get(group, "input_activations", Json::object()));
  return scheme->activations.empty() ? std::nullopt : scheme;
}

const std::map<std::string, Scheme> kSmallFloatFormats{
    {"nvfp4-pack-quantized", kNvfp4},
    {"mxfp4-pack-quantized", mx(kE2m1, 4)},
    {"mxfp6-pack-quantized", mx(kE2m3, 6)},
    {"mxfp8-quantized", mx(kE4m3fn, 8)},
};

Result compressed_tensors(const Json& config, const Json& group) {
  const Json weights = get(group, "weights", Json::object());
  const int bits = get(weights, "num_bits", 8);
  const int size = get(weights, "group_size", 0);
  const char* implied = size > 0 ? "group" : size < 0 ? "channel" : "tensor";
  if (QC_MUTANT("strategy-not-inferred")) implied = "channel";
  const std::string strategy = get(weights, "strategy", implied);
  const auto block = get(weights, "block_structure", std::vector<int>());
  const std::string format = get(group, "format", get(config, "format", "pack-quantized"));
  if (get(weights, "type", "int") == "float") {
    if (const Result scheme = row_of(kSmallFloatFormats, format))
      return scheme->bits == bits && scheme->group_size == size ? scheme : std::nullopt;
    return bits == 8 ? bytes_by(kE4m3fn, strategy, size, block) : std::nullopt;
  }
  if (format == "int-quantized" || format == "naive-quantized")
    return integer_bytes(group, bytes_by(kSigned, strategy, size, block));
  const bool grouped = strategy == "group" && size > 0;
  if (format != "pack-quantized" || (bits != 4 && bits != 8) || (!grouped && strategy != "channel"))
    return std::nullopt;
  const Json order = get(weights, "actorder", Json());
  return Scheme{
      .bits = bits,
      .group_size = grouped ? size : 0,
      .symmetric = get(weights, "symmetric", true),
      .act_order = order == "group" || order == "dynamic" || order == true ||
                   (QC_MUTANT("static-act-order-treated-as-grouped") && order.is_string())};
}

bool is_gptq_width(int bits) {
  return (bits >= 2 && bits <= 4) || bits == 8;
}

Result gptq(const Json& config, const Json& overrides) {
  const auto setting = [&](const char* key, auto fallback) {
    return get(overrides, key, get(config, key, fallback));
  };
  const std::string format = get(config, "checkpoint_format", get(config, "format", "gptq"));
  const int bits = setting("bits", 0);
  if ((format != "gptq" && format != "gptq_v2") || !is_gptq_width(bits)) return std::nullopt;
  const int size = std::max(setting("group_size", -1), 0);
  const bool version_1 = format == "gptq" || QC_MUTANT("gptq-v2-read-as-v1");
  return Scheme{.layout = version_1 ? Layout::kGptqV1 : Layout::kGptqV2,
                .bits = bits,
                .group_size = size,
                .symmetric = setting("sym", true),
                .act_order = size != 0 && setting("desc_act", false)};
}

Result awq(const Json& config, const Json& /*entry*/) {
  const std::string version =
      QC_MUTANT("awq-version-ignored") ? "gemm" : get(config, "version", "gemm");
  if ((version != "gemm" && version != "GEMM") || get(config, "bits", 0) != 4 ||
      !get(config, "zero_point", true)) {
    return std::nullopt;
  }
  return Scheme{Layout::kAwq, kUnsigned, 4, std::max(get(config, "group_size", -1), 0), 1, false};
}

const std::map<std::string, Scheme> kQuarkMxTypes{
    {"fp4", mx(kE2m1, 4)},
    {"fp6_e2m3", mx(kE2m3, 6)},
    {"fp6_e3m2", mx(kE3m2, 6)},
    {"fp8_e4m3", mx(kE4m3fn, 8)},
};

Result quark(const Json& config, const Json& layer) {
  const Json spec = get(layer, "weight", Json());
  if (spec.is_array()) {
    const bool nvfp4 = spec.size() == 2 && get(spec[0], "dtype", "") == "fp4" &&
                       get(spec[0], "group_size", 0) == kNvfp4.group_size;
    return nvfp4 ? Result(kNvfp4) : std::nullopt;
  }
  const std::string type = get(spec, "dtype", "");
  const int size = get(spec, "group_size", 0);
  if (get(spec, "scale_format", "") == "e8m0")
    return size == 32 ? row_of(kQuarkMxTypes, type) : std::nullopt;
  std::string unit = get(spec, "qscheme", "");
  unit.erase(0, std::strlen("per_"));
  if (type == "int4" || type == "uint4") {
    const bool ordered = get(get(config, "export", Json()), "pack_method", "reorder") == "order";
    if (unit != "group" || size < 1) return std::nullopt;
    return Scheme{.layout = ordered ? Layout::kQuarkInt4Ordered : Layout::kQuarkInt4,
                  .group_size = size,
                  .symmetric = type == "int4"};
  }
  if (type != "fp8_e4m3" && type != "int8") return std::nullopt;
  Result scheme = bytes_by(type == "int8" ? kSigned : kE4m3fn, unit, size,
                           get(spec, "block_size", std::vector<int>()));
  if (scheme && type == "int8") scheme->symmetric = get(spec, "symmetric", true);
  return scheme;
}

Result fp8(const Json& config, const Json& /*entry*/) {
  const auto block = get(config, "weight_block_size", std::vector<int>());
  Result scheme = bytes_by(kE4m3fn, block.empty() ? "tensor" : "block", 0, block);
  if (scheme) scheme->inverse_scales = get(config, "weight_scale_semantics", "") == "inverse";
  return scheme;
}

Result modelopt(const Json& /*config*/, const Json& entry) {
  const Json first_group = get(get(entry, "config_groups", Json()), "group_0", Json());
  const int size =
      get(entry, "group_size", get(get(first_group, "weights", Json()), "group_size", 128));
  return row_of({{"NVFP4", kNvfp4},
                 {"W4A16_NVFP4", kNvfp4},
                 {"FP8", kFp8PerTensor},
                 {"W8A16_FP8", kFp8PerTensor},
                 {"FP8_PER_CHANNEL_PER_TOKEN", kFp8PerChannel},
                 {"FP8_PB_WO", {Layout::kRows, kE4m3fn, 8, size, size}},
                 {"MXFP8", mx(kE4m3fn, 8)},
                 {"MXFP4", mx(kE2m1, 4)},
                 {"W4A16_MXFP4", mx(kE2m1, 4)},
                 {"W4A8_MXFP4_FP8", mx(kE2m1, 4)},
                 {"W8A16", {Layout::kRows, kSigned, 8}},
                 {"INT8_PB_WO", {Layout::kRows, kSigned, 8, size}},
                 {"W4A16_AWQ", {Layout::kOutputPairs, kUnsigned, 4, size}}},
                get(entry, "quant_algo", ""));
}

Result auto_round(const Json& config, const Json& overrides) {
  const auto setting = [&](const char* key, auto fallback) {
    return get(overrides, key, get(config, key, fallback));
  };
  const int bits = setting("bits", 0);
  const std::string type = setting("data_type", "int");
  if (type != "int") {
    return row_of({{"nv_fp4", kNvfp4}, {"mx_fp4", mx(kE2m1, 4)}, {"mx_fp8", mx(kE4m3fn, 8)}},
                  type.ends_with("fp") ? type + std::to_string(bits) : type);
  }
  Result scheme = row_of({{"auto_round:auto_gptq", {Layout::kGptqV1}},
                          {"auto_round:gptqmodel", {Layout::kGptqV2}},
                          {"auto_round", {Layout::kGptqV2}},
                          {"auto_round:auto_awq", {Layout::kAwq}}},
                         get(config, "packing_format", ""));
  if (!scheme || !(scheme->layout == Layout::kAwq ? bits == 4 : is_gptq_width(bits)))
    return std::nullopt;
  scheme->bits = bits;
  scheme->group_size = std::max(setting("group_size", -1), 0);
  scheme->symmetric = setting("sym", true);
  return scheme;
}

/// The size of a block is among a module's tensors, and is filled in as they are read.
Result bitsandbytes(const Json& config, const Json& /*entry*/) {
  if (!get(config, "load_in_4bit", false) || get(config, "bnb_4bit_quant_type", "") != "nf4")
    return std::nullopt;
  return Scheme{Layout::kBitsAndBytes, kNf4};
}

const std::map<std::string, Result (*)(const Json&, const Json&)> kMethods{
    {"compressed-tensors", compressed_tensors},
    {"gptq", gptq},
    {"awq", awq},
    {"quark", quark},
    {"fp8", fp8},
    {"fbgemm_fp8", [](const Json&, const Json&) { return Result(kFp8PerChannel); }},
    {"modelopt", modelopt},
    {"auto-round", auto_round},
    {"bitsandbytes", bitsandbytes},
    {"mxfp8", [](const Json&, const Json&) { return Result(mx(kE4m3fn, 8)); }},
    {"mxfp4",
     [](const Json&, const Json&) { return Result({Layout::kGptOssMxfp4, kE2m1, 4, 32}); }},
};

}  // namespace

bool is_known_method(const std::string& method) {
  return kMethods.contains(method);
}

std::optional<Scheme> scheme_in(const Json& quantization, const Json& entry) {
  const auto method = kMethods.find(get(quantization, "quant_method", ""));
  return method == kMethods.end() ? std::nullopt : method->second(quantization, entry);
}

}  // namespace builtin
