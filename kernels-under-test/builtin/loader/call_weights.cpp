#include "builtin/loader/call_weights.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

using enum CodeType;
using enum Layout;

constexpr std::string_view kFloatLayout = "float";

struct NamedLayout {
  std::string_view name;
  Layout layout;
  CodeType type;
};

/// The layouts of docs/layouts.md and docs/operations/linear.md, by how each is read.
constexpr auto kLayouts = std::to_array<NamedLayout>({
    {"unpacked", kUnpacked, kUnsigned},
    {"unpacked-fp8", kUnpacked, kE4m3fn},
    {"unpacked-fp8fnuz", kUnpacked, kE4m3fnuz},
    {"unpacked-mxfp8", kUnpacked, kE4m3fn},
    {"unpacked-mxfp6-e2m3", kUnpacked, kE2m3},
    {"unpacked-mxfp6-e3m2", kUnpacked, kE3m2},
    {"unpacked-mxfp4", kUnpacked, kE2m1},
    {"unpacked-nvfp4", kUnpacked, kE2m1},
    {"unpacked-nf4", kUnpacked, kNf4},
    {"compressed-tensors-int4", kPackQuantized, kUnsigned},
    {"compressed-tensors-int8", kPackQuantized, kUnsigned},
    {"gptq-v1", kGptqV1, kUnsigned},
    {"auto-round-gptq-v1", kGptqV1, kUnsigned},
    {"gptq-v2", kGptqV2, kUnsigned},
    {"auto-round-gptq-v2", kGptqV2, kUnsigned},
    {"awq", kAwq, kUnsigned},
    {"auto-round-awq", kAwq, kUnsigned},
    {"quark-int4", kQuarkInt4, kUnsigned},
    {"quark-int4-ordered", kQuarkInt4Ordered, kUnsigned},
    {"modelopt-int4", kOutputPairs, kUnsigned},
    {"compressed-tensors-w8a8", kRows, kSigned},
    {"compressed-tensors-w8a8-groups", kRows, kSigned},
    {"compressed-tensors-int4-bytes", kRows, kSigned},
    {"quark-int8", kRows, kSigned},
    {"modelopt-int8", kRows, kSigned},
    {"compressed-tensors-fp8", kRows, kE4m3fn},
    {"quark-fp8", kRows, kE4m3fn},
    {"quark-fp8-block", kRows, kE4m3fn},
    {"fp8-tensor", kRows, kE4m3fn},
    {"fp8-channel", kRows, kE4m3fn},
    {"fp8-block", kRows, kE4m3fn},
    {"modelopt-fp8", kRows, kE4m3fn},
    {"modelopt-fp8-channel", kRows, kE4m3fn},
    {"modelopt-fp8-block", kRows, kE4m3fn},
    {"compressed-tensors-mxfp8", kRows, kE4m3fn},
    {"quark-mxfp8", kRows, kE4m3fn},
    {"modelopt-mxfp8", kRows, kE4m3fn},
    {"auto-round-mxfp8", kRows, kE4m3fn},
    {"mxfp8", kRows, kE4m3fn},
    {"compressed-tensors-mxfp6", kRows, kE2m3},
    {"quark-mxfp6-e2m3", kRows, kE2m3},
    {"quark-mxfp6-e3m2", kRows, kE3m2},
    {"compressed-tensors-mxfp4", kRows, kE2m1},
    {"quark-mxfp4", kRows, kE2m1},
    {"modelopt-mxfp4", kRows, kE2m1},
    {"auto-round-mxfp4", kRows, kE2m1},
    {"compressed-tensors-nvfp4", kRows, kE2m1},
    {"quark-nvfp4", kRows, kE2m1},
    {"modelopt-nvfp4", kRows, kE2m1},
    {"auto-round-nvfp4", kRows, kE2m1},
    {"bitsandbytes-nf4", kBitsAndBytes, kNf4},
    {"bitsandbytes-nf4-nested", kBitsAndBytes, kNf4},
});

std::string layout_names(bool unpacked) {
  std::string names;
  for (const NamedLayout& row : kLayouts) {
    if ((row.layout == kUnpacked) == unpacked)
      names.append(names.empty() ? "" : " ").append(row.name);
  }
  return names;
}

}  // namespace

std::string unpacked_layouts() {
  return layout_names(true);
}

std::string checkpoint_layouts() {
  return layout_names(false).append(" ").append(kFloatLayout);
}

std::optional<Scheme> CallWeights::scheme() const {
  const std::string name = call_.text("layout");
  if (name == kFloatLayout) return std::nullopt;
  const auto* row = std::ranges::find(kLayouts, name, &NamedLayout::name);
  refuse_unless(row != kLayouts.end(), "the layout {} cannot be read", name);
  const auto attribute = [&](const char* key) { return static_cast<int>(call_.integer(key, 0)); };
  return Scheme{.layout = row->layout,
                .type = row->type,
                .bits = attribute("bits"),
                .group_size = attribute("group_size"),
                .block_rows = attribute("block_rows"),
                .symmetric = attribute("symmetric") != 0,
                .act_order = attribute("act_order") != 0};
}

}  // namespace builtin
