#include "generators/layouts/encoder.hpp"
#include "references/formats/layouts/decoder.hpp"
#include "suites/common/far_rows.hpp"
#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

/// Only routed experts are read, so the last one must be likely to get a token.
bool uses_packed_experts(const Params& params) {
  const Scheme& scheme = encoder_of(params.text("layout")).schemes.front();
  return decoder_of(scheme.layout).tensors(scheme, {}).front().suffix == "weight_packed" &&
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
       .properties = {far_rows_property("moe", moe_sites()), far_rows_property("fp8", fp8_sites())},
       .parameters = {"far_tensor", "property"},
       .coverage = {"layout", "exclude"}}};
}

const RegisteredSuite kSuites(suites);

}  // namespace
}  // namespace qc
