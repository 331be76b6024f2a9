// Other properties' cases, with each tensor against an unmapped page. A read outside a tensor then
// crashes, even if its value is thrown away.

#include <fmt/core.h>

#include "references/base/text.hpp"
#include "suites/common/nested_space.hpp"
#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

enum class Side { kAfter, kBefore };
constexpr EnumNames<Side, 2> kSideNames("side", "after", "before");

void check(const Params& params, Trial& trial) {
  const Side side = kSideNames.parse(params.text("fence"));
  trial.intercept({.adjust = [side](Call& call) {
    call.surround = side == Side::kAfter ? Surround::kPageAfter : Surround::kPageBefore;
  }});
  check_nested(params, trial);
}

/// `inner` lists properties of the suite, which between them call each of its kernels.
Suite fenced(const std::string& suite, std::string_view inner, Index cases) {
  const auto space = [=](const Scope& scope) {
    auto nested = std::make_unique<NestedSpace>();
    for (const std::string_view name : split(inner, ' ')) {
      const std::string property = fmt::format("{}.{}", suite, name);
      for (const std::string& side : kSideNames.all()) {
        nested->add(
            {fmt::format("{}, with a page {}", property, side), property, {{"fence", side}}},
            scope.declaration);
      }
    }
    if (nested->empty()) throw Skip("none of the suite's kernels is offered");
    return nested;
  };
  return {
      .id = suite,
      .position = 8,
      .properties = {{.id = suite + ".fences",
                      .summary =
                          "nothing is read outside a tensor, which lies against an unmapped page",
                      .cases = cases,
                      .space = space,
                      .check = check,
                      .nests = true}},
      .parameters = {"fence", "property"}};
}

std::vector<Suite> suites() {
  return {
      fenced("linear", "whole_path", 32),
      fenced("moe", "whole_path route gate_up activation down reduce", 24),
      fenced(
          "fp8",
          "rms_quant reduce_rms_quant flatten_quant mx_quant gemm gemm_shuffled grouped_gemm moe",
          16),
      fenced("quantize", "activations rms_norm silu_mul weights", 16),
      fenced("kquant", "matmul matmul_id experts", 12)};
}

const RegisteredSuite kSuites(suites);

}  // namespace
}  // namespace qc
