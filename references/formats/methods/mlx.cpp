// Apple's MLX. Its configs name no method, and it quantizes the modules that have scales on disk.

#include "references/formats/methods/selection.hpp"

namespace qc {
namespace {

/// Old releases write no mode, but only MLX keeps these two under that key.
bool implies_mlx(const JsonView& settings) {
  return settings["bits"].present() && settings["group_size"].present() &&
         (settings.key() == "quantization" ||
          (settings["mode"].is_text() && settings["mode"].text() == "affine"));
}

const Rule* rule_of(const JsonView& entry, const JsonView& config, ModuleSelection& selection) {
  const JsonView settings = entry.or_else(config);
  // A module's own settings do not inherit the mode.
  const std::string mode = entry["mode"].text_or("affine");
  Outline outline{.id = "MLX's " + mode,
                  .bits = settings["bits"].integer_in(1, 8),
                  .words = {DType::kU32},
                  .group_size = settings["group_size"].integer_in(1, 1024),
                  .tables = {"scales"},
                  .table_types = {DType::kU8}};
  if (mode == "affine") {
    outline.tables.emplace_back("biases");
    outline.table_types = {DType::kBF16, DType::kF16, DType::kF32};
  } else if (mode != "mxfp4" && mode != "mxfp8" && mode != "nvfp4") {
    return selection.add_rule(entry, mode);
  }
  return selection.add_rule(std::move(outline));
}

void select_mlx(const JsonView& config, ModuleSelection& selection) {
  selection.follows_tensors = true;
  selection.exclusion_key = "quantization";
  selection.default_rule = rule_of(config, config, selection);
  for (const auto& [name, entry] : within_limit(config).members()) {
    const bool excludes = entry.is_boolean() && !entry.boolean();
    if (!entry.is_object() && !excludes) continue;
    selection.add_entry({selection.exclusion_key, name,
                         entry.is_object() ? rule_of(entry, config, selection) : nullptr});
    selection.match(Syntax::kExact, name, entry);
  }
}

}  // namespace

constexpr Method kMlxMethod{.id = "mlx",
                            .implied_by = implies_mlx,
                            .require_known =
                                [](const JsonView& config) {
                                  config.reject("is MLX's, whose weights no reference decodes");
                                },
                            .select = select_mlx};

}  // namespace qc
