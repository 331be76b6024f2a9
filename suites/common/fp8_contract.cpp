// What docs/operations/fp8.md describes.

#include "suites/harness/contract/contract.hpp"

#include "generators/cases/moe/fp8_case.hpp"
#include "generators/cases/quantize/quant_case.hpp"
#include "suites/common/fp8_support.hpp"
#include "suites/harness/check/stride_contract.hpp"

namespace qc {
namespace {

Operation with_own_keys(std::string id, Words tensors) {
  return {.id = std::move(id), .tensors = std::move(tensors), .has_own_keys = true};
}

Key by_operation(Key key) {
  key.by_operation = true;
  return key;
}

Contract fp8_contract() {
  using enum Key::Form;
  const Words norm{"input",     "weight", "residual", "input2",  "weight2", "input3",
                   "quantized", "sum",    "normed",   "normed2", "sum3"};
  const Words gemm{"input", "input_scales", "weight", "weight_scales", "output"};
  const Words features{"residual",      "normed",           "second-input",      "third-input",
                       "float32-input", "short-groups",     "straddling-groups", "any-strides",
                       "static-scales", "packed-exponents", "shuffled-scales",   "zero-padding"};
  return {
      .id = "fp8",
      .operations =
          {
              with_own_keys("fp8.rms_quant", norm),
              with_own_keys("fp8.reduce_rms_quant", norm),
              with_own_keys("fp8.flatten_quant", {"input", "quantized"}),
              with_own_keys("fp8.mx_quant", {"input", "quantized"}),
              with_own_keys("fp8.gemm", gemm),
              with_own_keys("fp8.gemm_shuffled", gemm),
              with_own_keys("fp8.grouped_gemm", {"input", "input_scales", "weight", "weight_scales",
                                                 "expert_ids", "output"}),
              with_own_keys("fp8.moe_load", {}),
              {"fp8.moe_forward", {"hidden_states", "topk_ids", "topk_weights", "output"}},
              {"fp8.moe_weights"},
              {"fp8.native_type"},
          },
      .keys =
          {
              by_operation(
                  {"fp8_types", kSomeWords, "float8_e4m3fn", {"float8_e4m3fn", "float8_e4m3fnuz"}}),
              by_operation({"scale_forms", kSomeWords, "row-major", kMatrixFormNames.all()}),
              by_operation({"scale_rules", kSomeWords, "float32", kScaleRuleNames.all()}),
              by_operation({"group_sizes", kSizes, "128"}),
              by_operation({"features", kWords, "", features}),
              by_operation({"size_multiple", kSize, "1"}),
              {"fnuz_max", kSize, "240", {"240", "224"}},
              {"layouts", kWords, "fp8-block", quantized_activation_layouts()},
              {"archs", kWords, "gfx942 gfx950 gfx1200 gfx1201"},
              {"tp", kSizes, "1"},
              {"ep", kSizes, "1"},
              {"ep_split", kWord, "any", {"any", "even"}},
              {"mx_scale_rule", kWord, "even", ids_of(kMxRules)},
              {"far_rows",
               kWords,
               "",
               {"input", "quantized", "residual", "sum", "normed", "output", "weight",
                "hidden_states"}},
          },
  };
}

const RegisteredContract kContract(fp8_contract);

}  // namespace
}  // namespace qc
