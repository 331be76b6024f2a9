#include "suites/harness/contract/contract.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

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
       .form = kWord,
       .fallback = std::string(kDefaultNumerics),
       .known = ids_of(numerics_presets())},
      {.id = "k_slice", .form = kSize},
      {.id = "row_strides", .form = kWords},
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
      for (const Operation& operation : contract.operations) {
        if (key.by_operation && operation.has_own_keys) names[operation.id + "." + key.id] = {&key};
      }
    }
  }
  return names;
}

}  // namespace

const std::vector<Contract>& all_contracts() {
  static const std::vector<Contract> contracts = [] {
    std::vector<Contract> made;
    for (const auto make : RegisteredContract::all()) {
      made.push_back(make());
      std::ranges::move(keys_of_every_family(), std::back_inserter(made.back().keys));
    }
    std::ranges::sort(made, {}, &Contract::id);
    return made;
  }();
  return contracts;
}

const std::vector<Key>& implementation_keys() {
  static const std::vector<Key> keys{{"device"}, {"version"}, {"architecture"}};
  return keys;
}

std::vector<const Key*> keys_named(std::string_view name) {
  static const auto names = keys_by_name();
  if (const auto found = names.find(name); found != names.end()) return found->second;
  Words known;
  for (const auto& [each, keys] : names) known.push_back(each);
  throw unknown_name(name, known, "key");
}

void require_operation(std::string_view name) {
  Words known;
  for (const Contract& contract : all_contracts())
    std::ranges::move(ids_of(contract.operations), std::back_inserter(known));
  require_name(name, known, "operation");
}

Words tensors_of(std::string_view family, bool with_stored) {
  std::set<std::string> names;
  for (const Contract& contract : all_contracts()) {
    if (!family.empty() && contract.id != family) continue;
    for (const Operation& operation : contract.operations) {
      names.insert(operation.tensors.begin(), operation.tensors.end());
      if (with_stored && operation.stored_tensors != nullptr)
        std::ranges::move(operation.stored_tensors(), std::inserter(names, names.end()));
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace qc
