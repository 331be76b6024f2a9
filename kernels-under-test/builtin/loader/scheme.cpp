#include "builtin/loader/scheme.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include <quantcheck/mutation.hpp>

#include "builtin/loader/json.hpp"

namespace builtin {
namespace {

using Result = std::optional<Scheme>;

using enum Element;

const Scheme kFp8PerTensor{Layout::kBytes, kE4m3, 8, 0, 0};
const Scheme kFp8PerChannel{Layout::kBytes, kE4m3, 8, 0, 1};

Result fp8_per_block(const std::vector<int>& block) {
  if (block.size() != 2 || std::ranges::min(block) < 1) return std::nullopt;
  return Scheme{Layout::kBytes, kE4m3, 8, block[1], block[0]};
}

/// Of the format `int-quantized`, only symmetric int8 weights with int8 activations.
Result w8a8(const Json& group, const std::string& strategy) {
  const auto is_int8 = [](const Json& spec) {
    return get(spec, "num_bits", 8) == 8 && get(spec, "type", "int") == "int";
  };
  const Json weights = get(group, "weights", Json::object());
  const Json input = get(group, "input_activations", Json::object());
  const bool dynamic = get(input, "dynamic", Json()) == true;
  const std::string unit = get(input, "strategy", "");
  if (!is_int8(weights) || !get(weights, "symmetric", true) ||
      get(weights, "dynamic", Json(false)) != false || !is_int8(input) ||
      (unit != "tensor" && !(dynamic && unit == "token")) ||
      (strategy != "tensor" && strategy != "channel") ||
      !get(group, "output_activations", Json()).is_null())
    return std::nullopt;
  Scheme scheme{Layout::kBytes, kInt8, 8, 0, strategy == "tensor" ? 0 : 1};
  scheme.activations =
      "int8-" + (dynamic ? unit : "static") + (get(input, "symmetric", true) ? "" : "-asymmetric");
  return scheme;
}

Result compressed_tensors(const Json& config, const Json& group) {
  const Json weights = get(group, "weights", Json::object());
  const int bits = get(weights, "num_bits", 8);
  const int size = get(weights, "group_size", 0);
  const char* implied = size > 0 ? "group" : size < 0 ? "channel" : "tensor";
  if (QC_MUTANT("strategy-not-inferred")) implied = "channel";
  const std::string strategy = get(weights, "strategy", implied);
  if (get(weights, "type", "int") == "float") {
    if (bits != 8) return std::nullopt;
    if (strategy == "tensor") return kFp8PerTensor;
    if (strategy == "channel") return kFp8PerChannel;
    return fp8_per_block(get(weights, "block_structure", std::vector<int>()));
  }
  const std::string format = get(group, "format", get(config, "format", "pack-quantized"));
  if (format == "int-quantized") return w8a8(group, strategy);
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

Result gptq(const Json& config, const Json& overrides) {
  const auto setting = [&](const char* key, auto fallback) {
    return get(overrides, key, get(config, key, fallback));
  };
  const std::string format = get(config, "checkpoint_format", get(config, "format", "gptq"));
  const int bits = setting("bits", 0);
  if ((format != "gptq" && format != "gptq_v2") || ((bits < 2 || bits > 4) && bits != 8))
    return std::nullopt;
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

Result quark(const Json& /*config*/, const Json& layer) {
  const Json spec = get(layer, "weight", Json());
  const std::string type = get(spec, "dtype", "");
  if (type == "fp4" && get(spec, "scale_format", "") == "e8m0" && get(spec, "group_size", 0) == 32)
    return Scheme{Layout::kMxfp4, kE2m1, 4, 32};
  if (type != "fp8_e4m3") return std::nullopt;
  const std::string granularity = get(spec, "qscheme", "");
  if (granularity == "per_tensor") return kFp8PerTensor;
  return granularity == "per_channel" ? Result(kFp8PerChannel) : std::nullopt;
}

Result fp8(const Json& config, const Json& /*entry*/) {
  const auto block = get(config, "weight_block_size", std::vector<int>());
  Result scheme = block.empty() ? kFp8PerTensor : fp8_per_block(block);
  if (scheme) scheme->inverse_scales = get(config, "weight_scale_semantics", "") == "inverse";
  return scheme;
}

Result modelopt(const Json& /*config*/, const Json& entry) {
  const std::string algorithm = get(entry, "quant_algo", "");
  if (algorithm != "NVFP4" && algorithm != "W4A16_NVFP4") return std::nullopt;
  return Scheme{Layout::kNvfp4, kE2m1, 4, 16};
}

const std::map<std::string, Result (*)(const Json&, const Json&)> kMethods{
    {"compressed-tensors", compressed_tensors},
    {"gptq", gptq},
    {"awq", awq},
    {"quark", quark},
    {"fp8", fp8},
    {"fbgemm_fp8", [](const Json&, const Json&) { return Result(kFp8PerChannel); }},
    {"modelopt", modelopt},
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
