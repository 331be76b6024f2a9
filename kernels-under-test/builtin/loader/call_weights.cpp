#include "builtin/loader/call_weights.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

using enum Element;
using enum Layout;

constexpr std::string_view kFloatLayout = "float";

struct NamedLayout {
  std::string_view name;
  Layout layout;
  Element element;
};

/// The layouts of docs/layouts.md and docs/operations/linear.md, by how each is read.
constexpr auto kLayouts = std::to_array<NamedLayout>({
    {"unpacked", kUnpacked, kUnsigned},
    {"unpacked-fp8", kUnpacked, kE4m3},
    {"unpacked-fp8fnuz", kUnpacked, kE4m3fnuz},
    {"unpacked-mxfp8", kUnpacked, kE4m3},
    {"unpacked-mxfp6-e2m3", kUnpacked, kE2m3},
    {"unpacked-mxfp6-e3m2", kUnpacked, kE3m2},
    {"unpacked-mxfp4", kUnpacked, kE2m1},
    {"unpacked-nvfp4", kUnpacked, kE2m1},
    {"unpacked-nf4", kUnpacked, kTable},
    {"compressed-tensors-int4", kPackQuantized, kUnsigned},
    {"compressed-tensors-int8", kPackQuantized, kUnsigned},
    {"compressed-tensors-fp8", kBytes, kE4m3},
    {"compressed-tensors-w8a8", kBytes, kInt8},
    {"gptq-v1", kGptqV1, kUnsigned},
    {"gptq-v2", kGptqV2, kUnsigned},
    {"awq", kAwq, kUnsigned},
    {"quark-mxfp4", kMxfp4, kE2m1},
    {"quark-fp8", kBytes, kE4m3},
    {"fp8-tensor", kBytes, kE4m3},
    {"fp8-channel", kBytes, kE4m3},
    {"fp8-block", kBytes, kE4m3},
    {"modelopt-nvfp4", kNvfp4, kE2m1},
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
                .element = row->element,
                .bits = attribute("bits"),
                .group_size = attribute("group_size"),
                .block_rows = attribute("block_rows"),
                .symmetric = attribute("symmetric") != 0,
                .act_order = attribute("act_order") != 0};
}

}  // namespace builtin
