// Another property's small cases, with the rows of one tensor so far apart that offsets into it no
// longer fit 32 bits. Only the rows and their guards are in memory, so such a case stays cheap.

#include <algorithm>

#include <fmt/format.h>

#include "generators/layouts/encoder.hpp"
#include "references/formats/layouts/decoder.hpp"
#include "suites/common/nested_space.hpp"
#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

constexpr Index kSignedLimit = Index{1} << 31;
constexpr Index kUnsignedLimit = Index{1} << 32;
/// With fewer, the stride itself might not fit 32 bits, which real tensors' strides do.
constexpr Index kLeastRows = 4;
/// Rows stay aligned, since an implementation need not take odd strides too.
constexpr Index kStrideMultiple = 256;

/// Tensors in the calls of one property.
struct FarRowsSite {
  std::string property;
  std::vector<std::string> tensors;
  /// The parameter that their first dimension is, or is a multiple of.
  std::string rows;
  /// Which cases have those tensors, if not all.
  std::function<bool(const Params&)> present = [](const Params&) { return true; };
};

/// The last row begins beyond both 2^31 elements and 2^32 bytes.
void spread_rows(StridedLayout& layout) {
  const Index limit = std::max(kSignedLimit, kUnsignedLimit / size_of(layout.dtype));
  if (layout.strides.empty()) layout.strides = row_major_strides(layout.shape);
  layout.strides[0] =
      ceil_div(ceil_div(limit, layout.shape[0] - 1), kStrideMultiple) * kStrideMultiple;
}

void check(const Params& params, Trial& trial) {
  const std::string& name = params.text("far_tensor");
  // Shared, since the trial keeps the function for longer than this runs.
  const auto crossed = std::make_shared<bool>(false);
  const auto spread = [=](Call& call) {
    for (Call::Argument& argument : call.arguments) {
      const Shape& shape = argument.layout.shape;
      if (argument.name != name || shape.empty() || shape[0] < kLeastRows) continue;
      spread_rows(argument.layout);
      *crossed = true;
    }
  };
  trial.intercept({.adjust = spread});
  check_nested(params, trial);
  if (!*crossed) throw Skip(fmt::format("no call had {} with {} rows", name, kLeastRows));
}

std::unique_ptr<CaseSpace> cases(const std::string& key, const std::vector<FarRowsSite>& sites,
                                 const Scope& scope) {
  if (scope.tier < Tier::kComprehensive)
    throw Skip("it runs only in the comprehensive and full tiers");
  auto space = std::make_unique<NestedSpace>();
  for (const std::string& tensor : scope.declaration.words(key)) {
    for (const FarRowsSite& site : sites) {
      if (std::ranges::count(site.tensors, tensor) == 0) continue;
      const auto fits = [site](const Params& params) {
        return params.integer(site.rows) >= kLeastRows && site.present(params);
      };
      space->add({.name = fmt::format("{} of {}", tensor, site.property),
                  .property = site.property,
                  .labels = {{"far_tensor", tensor}},
                  .fits = fits},
                 scope.declaration);
    }
  }
  if (space->empty())
    throw Skip(fmt::format("{} names no tensor of an operation that is offered", key));
  return space;
}

/// "large.FAMILY", for the tensors that an implementation declares in FAMILY.far_rows.
Property far_rows_property(const std::string& family, const std::vector<FarRowsSite>& sites) {
  return {.id = "large." + family,
          .summary = fmt::format(
              "the {} operations, with offsets into one tensor that need 64 bits", family),
          .cases = 1,
          .space = [=](const Scope& scope) { return cases(family + ".far_rows", sites, scope); },
          .check = check,
          .nests = true};
}

/// Only routed experts are read, so the last one must be likely to get a token.
bool uses_packed_experts(const Params& params) {
  const Encoder& encoder = encoder_of(params.text("layout"));
  const Scheme& scheme = encoder.schemes.front();
  return !encoder.is_unpacked() &&
         decoder_of(scheme.layout).tensors(scheme, {}).front().suffix == "weight_packed" &&
         params.text("routing") == "random" &&
         params.size("tokens") * params.size("top_k") >= 2 * params.size("experts");
}

std::vector<FarRowsSite> moe_sites() {
  return {
      {"moe.whole_path", {"hidden_states", "output"}, "tokens"},
      {"moe.whole_path",
       {"gate_proj.weight_packed", "up_proj.weight_packed", "down_proj.weight_packed"},
       "experts",
       uses_packed_experts},
      {"moe.route", {"logits"}, "tokens"},
      {"moe.gate_up", {"input", "output"}, "tokens"},
      {"moe.activation", {"input", "output"}, "tokens"},
      {"moe.down", {"input", "output"}, "tokens"},
      {"moe.reduce", {"input", "output"}, "tokens"},
  };
}

std::vector<FarRowsSite> fp8_sites() {
  const auto with = [](const char* flag) {
    return [=](const Params& params) { return params.flag(flag); };
  };
  return {
      {"fp8.rms_quant", {"input", "quantized"}, "rows"},
      {"fp8.rms_quant", {"residual", "sum"}, "rows", with("residual")},
      {"fp8.rms_quant", {"normed"}, "rows", with("normed")},
      {"fp8.reduce_rms_quant", {"input"}, "splits"},
      {"fp8.reduce_rms_quant", {"quantized"}, "rows"},
      {"fp8.flatten_quant", {"input", "quantized"}, "rows"},
      {"fp8.mx_quant", {"input", "quantized"}, "rows"},
      {"fp8.gemm", {"input", "output"}, "rows"},
      {"fp8.gemm", {"weight"}, "outputs"},
      {"fp8.gemm_shuffled", {"input", "output"}, "rows"},
      {"fp8.grouped_gemm", {"input", "output"}, "rows"},
      {"fp8.grouped_gemm", {"weight"}, "experts"},
      {"fp8.moe", {"hidden_states", "output"}, "tokens"},
  };
}

std::vector<Suite> suites() {
  return {
      {.id = "large",
       .summary =
           "offsets beyond 2^31 elements and 2^32 bytes, in the comprehensive and full tiers",
       .properties = {far_rows_property("linear",
                                        {{"linear.whole_path", {"input", "output"}, "m"}}),
                      far_rows_property("moe", moe_sites()), far_rows_property("fp8", fp8_sites())},
       .parameters = {"far_tensor", "property"},
       .coverage = {"layout", "exclude"}}};
}

const RegisteredSuite kSuites(suites);

}  // namespace
}  // namespace qc
