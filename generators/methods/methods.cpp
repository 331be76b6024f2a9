#include "generators/methods/methods.hpp"

#include <array>

#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

constexpr std::string_view kFp8Shapes = "fused-names renamed-prefixes parent-modules suffixes";

constexpr auto kExcludeRules = std::to_array<ExcludeRules>({
    {.id = "compressed-tensors",
     .shapes = "fused-names renamed-prefixes patterns renamed-patterns class-names near-misses "
               "literal-stars",
     .covers_every_linear = true},
    {.id = "quark",
     .shapes = "fused-names renamed-prefixes globs patterns renamed-patterns near-misses",
     .covers_every_linear = true,
     .may_not_anchor = true},
    {.id = "modelopt", .shapes = "fused-names renamed-prefixes globs", .covers_every_linear = true},
    {.id = "gptq", .shapes = "gptq-dynamic gptq-block-list", .matches_regexes = true},
    {.id = "awq", .shapes = "parent-modules suffixes", .matches_substrings = true},
    {.id = "fp8", .shapes = kFp8Shapes},
    {.id = "fbgemm_fp8", .shapes = kFp8Shapes},
    {.id = "mxfp4", .shapes = "globs", .experts_only = true},
    {.id = "mxfp8", .shapes = "fused-names renamed-prefixes"},
    {.id = "auto-round", .shapes = "fused-names"},
    {.id = "bitsandbytes", .shapes = "parent-modules suffixes"},
});

bool moe_wna16_takes(const Scheme& scheme) {
  const std::string& method = encoder_of(scheme.layout).quant_method;
  return method == "awq" || (method == "gptq" && !scheme.act_order &&
                             (scheme.weights.bits == 4 || scheme.weights.bits == 8));
}

constexpr std::string_view kPacked = "compressed-tensors-int4";

}  // namespace

const std::vector<MethodOverride> kMethodOverrides{{"moe_wna16", moe_wna16_takes}};

const std::vector<DispatchRow> kWna16Table{
    {kPacked, "rocm", kWholeGroups, "", "compressed-tensors rdna3"},
    {kPacked, "rocm", kWholeGroups, "triton", "compressed-tensors triton"},
    {kPacked, "rocm", kWholeGroups, "marlin", kRefusal},
    {kPacked, "cuda", kWholeGroups, "", "compressed-tensors marlin"},
    {kPacked, "xpu", kWholeGroups, "", "compressed-tensors xpu"},
    {"gptq-v1", "cuda", kWholeGroups, "", "gptq marlin"},
    {"gptq-v1", "cuda", kWholeGroups, "triton", "gptq triton"},
    {"gptq-v1", "cuda", kSplitGroups, "", "moe_wna16 triton"},
    {"gptq-v1", "cuda", kSplitGroups, "marlin", kRefusal},
    {"gptq-v1", "rocm", kWholeGroups, "", "moe_wna16 triton"},
    {"gptq-v1", "rocm", kWholeGroups, "rdna3", kRefusal},
    {"gptq-v1", "xpu", kWholeGroups, "", "gptq xpu"},
    {"gptq-v1", "xpu", kSplitGroups, "", "moe_wna16 xpu"},
    {"awq", "cuda", kWholeGroups, "", "awq marlin"},
    {"awq", "cuda", kWholeGroups, "triton", kRefusal},
    {"awq", "cuda", kSplitGroups, "", "moe_wna16 triton"},
    {"awq", "rocm", kWholeGroups, "emulation", kRefusal},
    {kPacked, "cuda", kWholeGroups, "rdna3", kRefusal},
    {kPacked, "rocm", kWholeGroups, "", "compressed-tensors triton", "asymmetric"},
    {kPacked, "rocm", kWholeGroups, "", "compressed-tensors triton", "channel"},
    {kPacked, "rocm", kWholeGroups, "", "compressed-tensors emulation", "act-order"},
    {kPacked, "rocm", kWholeGroups, "", "compressed-tensors emulation", "bias"},
    {kPacked, "cuda", kWholeGroups, "", "compressed-tensors marlin", "channel"},
    {kPacked, "cuda", kWholeGroups, "", "compressed-tensors marlin", "group-32"},
    {kPacked, "cuda", kWholeGroups, "", "compressed-tensors marlin", "group-64"},
    {kPacked, "cuda", kWholeGroups, "", "compressed-tensors triton", "hidden-192"},
    {kPacked, "cuda", kWholeGroups, "", "compressed-tensors triton", "group-16"},
    {"compressed-tensors-int8", "rocm", kWholeGroups, "", "compressed-tensors triton", "8-bit"},
    {"gptq-v1", "cuda", kWholeGroups, "", "gptq emulation", "2-bit"},
    {"gptq-v1", "rocm", kWholeGroups, "", "gptq emulation", "act-order"},
    {"quark-fp8", "cuda", kWholeGroups, "", "quark marlin", "8-bit-channel"},
    {"quark-fp8", "rocm", kWholeGroups, "", "quark emulation", "8-bit-channel"},
    {"quark-fp8", "xpu", kWholeGroups, "", kRefusal, "8-bit-channel"},
    {"quark-mxfp4", "cuda", kWholeGroups, "", "quark emulation", "group-32"},
};

const ExcludeRules& exclude_rules_of(std::string_view layout) {
  return find_by_id(kExcludeRules, encoder_of(layout).quant_method, "quant_method");
}

}  // namespace qc
