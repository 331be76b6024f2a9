#include "suites/harness/contract/contract.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include <fmt/core.h>

#include "references/base/lookup.hpp"
#include "references/bounds/numerics.hpp"

namespace qc {
namespace {

std::vector<Key> keys_of_every_family() {
  using enum Key::Form;
  return {
      {.id = "dtypes",
       .form = kSomeWords,
       .fallback = "float16 bfloat16",
       .known = {"float16", "bfloat16", "float32"},
       .by_operation = true},
      {.id = "numerics",
       .form = kSomeWords,
       .fallback = std::string(kDefaultNumerics),
       .known = ids_of(numerics_presets(), numerics_additions())},
      {.id = "k_slice", .form = kSize},
      {.id = "row_strides", .form = kWords},
      {.id = "launches", .form = kWords, .known = {"side-stream", "graph"}},
  };
}

/// Every name under which something can be declared.
std::map<std::string, std::vector<const Key*>, std::less<>> keys_by_name() {
  std::map<std::string, std::vector<const Key*>, std::less<>> names;
  for (const Key& key : implementation_keys()) names[key.id] = {&key};
  for (const Contract& contract : all_contracts()) {
    for (const Key& key : contract.keys) {
      names[key.id].push_back(&key);
      names[contract.id + "." + key.id] = {&key};
      if (!key.by_operation) continue;
      for (const std::string& scope : contract.scopes) names[scope + "." + key.id] = {&key};
    }
  }
  return names;
}

/// Throws for an operation of an earlier release, and for a key of one.
void require_current_name(std::string_view name) {
  for (const Contract& contract : all_contracts()) {
    for (const auto& [before, now] : contract.renamed) {
      if (name == before)
        throw InputError(
            fmt::format("{} is now {}; CHANGELOG.md has the upgrade step", before, now));
      if (name.starts_with(before + ".")) {
        throw InputError(fmt::format("{} is now {}, so {} has moved; CHANGELOG.md says where",
                                     before, now, name));
      }
    }
  }
}

}  // namespace

const std::vector<Contract>& all_contracts() {
  static const std::vector<Contract> contracts = [] {
    std::vector<Contract> made;
    for (const auto make : RegisteredContract::all()) {
      for (Contract& part : make()) {
        auto whole = std::ranges::find(made, part.id, &Contract::id);
        if (whole == made.end()) whole = made.insert(whole, {part.id, {}, keys_of_every_family()});
        std::ranges::move(part.operations, std::back_inserter(whole->operations));
        std::ranges::move(part.keys, std::back_inserter(whole->keys));
        std::ranges::move(part.scopes, std::back_inserter(whole->scopes));
        std::ranges::move(part.tensors, std::back_inserter(whole->tensors));
        std::ranges::move(part.renamed, std::back_inserter(whole->renamed));
      }
    }
    std::ranges::sort(made, {}, &Contract::id);
    return made;
  }();
  return contracts;
}

const std::vector<Key>& implementation_keys() {
  static const std::vector<Key> keys{
      {"device"}, {"version"}, {"architecture"}, {"backend"}, {"kernels"}};
  return keys;
}

std::vector<const Key*> keys_named(std::string_view name) {
  static const auto names = keys_by_name();
  if (const auto found = names.find(name); found != names.end()) return found->second;
  require_current_name(name);
  Words known;
  for (const auto& [each, keys] : names) known.push_back(each);
  throw unknown_name(name, known, "key");
}

void require_operation(std::string_view name) {
  require_current_name(name);
  Words known;
  for (const Contract& contract : all_contracts())
    std::ranges::move(ids_of(contract.operations), std::back_inserter(known));
  require_name(name, known, "operation");
}

Words tensors_of(std::string_view family, bool with_stored) {
  std::set<std::string> names;
  for (const Contract& contract : all_contracts()) {
    if (!family.empty() && contract.id != family) continue;
    names.insert(contract.tensors.begin(), contract.tensors.end());
    for (const Operation& operation : contract.operations) {
      names.insert(operation.tensors.begin(), operation.tensors.end());
      if (with_stored && operation.stored_tensors != nullptr)
        std::ranges::move(operation.stored_tensors(), std::inserter(names, names.end()));
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace qc
