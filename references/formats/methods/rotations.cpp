// compressed-tensors declares a rotation in `transform_config`, Quark among its `algo_config`, and
// others under a key that says so.

#include "references/formats/methods/rotations.hpp"

#include <algorithm>

#include "references/base/text.hpp"

namespace qc {
namespace {

bool speaks_of_rotation(const std::string& text) {
  return std::ranges::any_of(split("rotat quarot spinquant hadamard", ' '),
                             [lower = lower_case(text)](std::string_view word) {
                               return lower.find(word) != std::string::npos;
                             });
}

bool is_on(const JsonView& value) {
  if (value.is_boolean()) return value.boolean();
  if (value.is_text()) return !value.text().empty() && lower_case(value.text()) != "none";
  return value.is_number() || (value.present() && value.size() != 0);
}

std::vector<JsonView> declarations_in(const JsonView& config) {
  std::vector<JsonView> found;
  for (const auto& [name, group] : config["transform_config"]["config_groups"].members())
    found.push_back(group);
  const JsonView algorithms = config["algo_config"];
  for (const JsonView& item : algorithms.is_list() ? algorithms.items() : std::vector{algorithms}) {
    if (item.is_object() && speaks_of_rotation(item["name"].text_or(""))) found.push_back(item);
  }
  for (const JsonView& settings : {config, config["meta"]}) {
    if (!settings.is_object()) continue;
    for (const std::string& key : settings.keys()) {
      if (speaks_of_rotation(key) && is_on(settings[key])) found.push_back(settings[key]);
    }
  }
  return found;
}

}  // namespace

std::optional<std::vector<Index>> declared_rotation(const JsonView& config) {
  const std::vector<JsonView> declarations = declarations_in(config);
  if (declarations.empty()) return std::nullopt;
  std::vector<Index> sizes;
  for (const JsonView& declaration : declarations) {
    if (!declaration.is_object()) continue;
    const JsonView size = declaration.first_of({"head_dim", "rotation_size", "block_size"});
    if (size.is_integer() && std::ranges::count(sizes, size.integer()) == 0)
      sizes.push_back(size.integer());
  }
  return sizes;
}

}  // namespace qc
