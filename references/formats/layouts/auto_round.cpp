// AutoRound: the scheme that its config, or an entry of `extra_config`, asks for. It stores
// integers as GPTQ or AWQ does, and small floats as compressed-tensors does.

#include "references/base/text.hpp"
#include "references/formats/layouts/parts.hpp"

namespace qc {
namespace {

/// The layout of integers under each `packing_format`.
constexpr auto kPackings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"auto_round:auto_gptq", "auto-round-gptq-v1"},
    {"auto_round", "auto-round-gptq-v2"},
    {"auto_round:gptqmodel", "auto-round-gptq-v2"},
    {"auto_round:auto_awq", "auto-round-awq"},
});

struct SmallFloat {
  /// The values of `data_type` that name it. Some leave the width to `bits`.
  std::string_view names;
  Quantization codes;
  std::string_view layout;
};

constexpr auto kSmallFloats = std::to_array<SmallFloat>({
    {"mx_fp mx_fp4 mx_fp4e2m1 mx_fp_rceil", kMxFp4, "auto-round-mxfp4"},
    {"mx_fp mx_fp8 mx_fp8e4m3 mx_fp_rceil", kMxFp8, "auto-round-mxfp8"},
    {"nv_fp nv_fp4 nv_fp4_with_static_gs", kNvFp4, "auto-round-nvfp4"},
});

/// `prefix` is "act_" for activations. Null if they are in no known small float.
const SmallFloat* small_float_in(const JsonView& settings, const std::string& prefix) {
  const auto* found = std::ranges::find_if(kSmallFloats, [&](const SmallFloat& type) {
    const JsonView size = settings[prefix + "group_size"];
    return lists(type.names, settings[prefix + "data_type"].text_or("")) &&
           settings[prefix + "bits"].integer() == type.codes.bits && size.is_integer() &&
           size.integer() == type.codes.group_size;
  });
  return found == kSmallFloats.end() ? nullptr : found;
}

std::optional<ActivationQuantization> activations_in(const JsonView& settings) {
  if (settings["act_bits"].integer_or(16) >= 16) return std::nullopt;
  const SmallFloat* type = small_float_in(settings, "act_");
  if (type == nullptr) return ActivationQuantization{{.element = Element::kUnknown}};
  return ActivationQuantization{type->codes, type->codes == kNvFp4};
}

}  // namespace

std::optional<Scheme> auto_round_scheme(const JsonView& config, const JsonView& entry) {
  const JsonView settings = entry.or_else(config);
  const std::string packing = config["packing_format"].text_or("auto_round:auto_gptq");
  const std::optional<ActivationQuantization> activations = activations_in(settings);
  if (const SmallFloat* type = small_float_in(settings, "")) {
    if (!lists("auto_round auto_round:llm_compressor auto_round:mx_fp auto_round:nv_fp", packing))
      return std::nullopt;
    return Scheme{std::string(type->layout), type->codes, false, activations};
  }

  const auto* layout =
      std::ranges::find(kPackings, packing, [](const auto& row) { return row.first; });
  const Index bits = settings["bits"].integer();
  const bool packable =
      bits == 4 || (!packing.ends_with("awq") && (bits == 2 || bits == 3 || bits == 8));
  if (layout == kPackings.end() || settings["data_type"].text_or("int") != "int" || !packable ||
      activations)
    return std::nullopt;
  return Scheme{std::string(layout->second), integers(bits, group_size_in(settings["group_size"]),
                                                      settings["sym"].boolean_or(true))};
}

}  // namespace qc
