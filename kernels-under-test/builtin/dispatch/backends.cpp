#include "builtin/dispatch/backends.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include <quantcheck/mutation.hpp>

#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

using Methods = std::set<std::string>;

/// An empty list allows every method.
std::map<std::string, Methods> allowlists() {
  Methods xpu{"awq", "compressed-tensors", "fp8", "gptq", "mxfp4"};
  QC_UNLESS_BUG("wna16-platform-not-allowed") xpu.insert(kMoeWna16);
  return {{"cuda", {}},
          {"rocm",
           {"auto-round", "awq", "bitsandbytes", "compressed-tensors", "fbgemm_fp8", "fp8", "gptq",
            "modelopt", "mxfp4", "mxfp8", "quark"}},
          {"xpu", xpu}};
}

bool has_wide_integers(const Scheme& scheme) {
  return scheme.has_zero_points() && (scheme.bits == 4 || scheme.bits == 8);
}

/// `cuda` emulates compute capability 8.9.
bool has_fp8_marlin() {
  constexpr std::pair kCapability(8, 9);
  const auto is_emulated = [&](int listed) {
    if (QC_MUTANT("capability-tuple-compared-with-int")) return listed == kCapability.first;
    return std::pair(listed / 10, listed % 10) == kCapability;
  };
  return std::ranges::any_of(std::array{89, 120}, is_emulated);
}

std::string rdna3_objection(const ExpertsLayer& layer) {
  const Scheme& scheme = layer.scheme;
  if (layer.has_bias) return "it has no expert bias";
  const bool plain = scheme.layout == Layout::kPackQuantized && scheme.bits == 4 &&
                     scheme.symmetric && scheme.group_size != 0 && !scheme.act_order;
  return plain ? "" : "it reads only symmetric compressed-tensors int4 in groups";
}

std::string triton_objection(const ExpertsLayer& layer) {
  if (layer.has_bias) return "it has no expert bias";
  if (layer.method == "awq") return "it does not read AWQ's order of codes";
  return has_wide_integers(layer.scheme) && !layer.scheme.act_order
             ? ""
             : "it reads only 4 or 8-bit integers without act-order";
}

std::string emulation_objection(const ExpertsLayer& layer) {
  return layer.method == kMoeWna16 ? "it does not read the layout of moe_wna16" : "";
}

struct Backend {
  std::string_view name;
  std::array<std::string_view, 2> platforms;
  std::string (*objection)(const ExpertsLayer&);
};

/// The fastest first.
constexpr auto kBackends = std::to_array<Backend>({
    {"xpu", {"xpu"}, [](const ExpertsLayer&) { return std::string(); }},
    {"rdna3", {"rocm"}, rdna3_objection},
    {"marlin", {"cuda"}, marlin_objection},
    {"triton", {"cuda", "rocm"}, triton_objection},
    {"emulation", {"cuda", "rocm"}, emulation_objection},
});

}  // namespace

void require_allowed(const std::string& platform, const std::string& method) {
  const std::map<std::string, Methods> lists = allowlists();
  refuse_unless(lists.contains(platform), "there is no platform {}", platform);
  const Methods& allowed = lists.at(platform);
  refuse_unless(allowed.empty() || allowed.contains(method),
                "quantization method {} is not allowed on {}", method, platform);
}

bool moe_wna16_takes(const Scheme& scheme) {
  const Layout layout = scheme.layout;
  return has_wide_integers(scheme) && !scheme.act_order &&
         (layout == Layout::kGptqV1 || layout == Layout::kGptqV2 || layout == Layout::kAwq);
}

std::string marlin_objection(const ExpertsLayer& layer) {
  const int group = layer.scheme.group_size;
  if (layer.platform == "rocm") return "there is no Marlin on rocm";
  if (layer.scheme.type == CodeType::kE4m3fn ? !has_fp8_marlin() : !has_wide_integers(layer.scheme))
    return "it does not read such codes on this device";
  if (layer.hidden % 128 != 0)
    return fmt::format("hidden size {} is not a multiple of 128", layer.hidden);
  if (group != 0 && group != 32 && group != 64 && group != 128)
    return fmt::format("group {} is not 32, 64 or 128", group);
  if (group != 0 && layer.intermediate % group != 0)
    return fmt::format("K={} on a rank is not a multiple of group {}", layer.intermediate, group);
  return emulation_objection(layer);
}

std::string choose_backend(const ExpertsLayer& layer, std::string asked) {
  if (QC_MUTANT("capability-gate-forces-wrong-backend") && asked == "triton" &&
      layer.scheme.layout != Layout::kGptOssMxfp4)
    asked = "emulation";
  std::string reasons;
  for (const Backend& backend : kBackends) {
    const auto [first, second] = backend.platforms;
    if (layer.platform != first && layer.platform != second) continue;
    if (!asked.empty() && asked != backend.name) continue;
    const std::string objection = backend.objection(layer);
    if (objection.empty()) return std::string(backend.name);
    reasons += fmt::format("\nback end {} is refused: {}", backend.name, objection);
  }
  refuse_unless(!reasons.empty(), "there is no back end {} on {}", asked, layer.platform);
  throw Refusal(fmt::format("no back end takes these {} experts{}", layer.method, reasons));
}

}  // namespace builtin
