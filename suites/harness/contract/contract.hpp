// The operations that an implementation may offer, and the keys that it may declare.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "suites/harness/contract/registered.hpp"

namespace qc {

using Words = std::vector<std::string>;

struct Operation {
  /// "FAMILY.NAME"
  std::string id;
  /// Those that the harness allocates, which "row_strides" may name.
  Words tensors;
  /// Gives the names of the checkpoint's tensors that it is sent too. Null if it is sent none.
  Words (*stored_tensors)() = nullptr;
};

/// Something that an implementation declares, as "FAMILY.ID", or as "ID" for every family.
struct Key {
  enum class Form { kText, kWord, kWords, kSomeWords, kSize, kSizes };

  std::string id;
  Form form = Form::kText;
  /// The value if none is declared.
  std::string fallback;
  /// The words that the value may hold. Empty: any.
  Words known;
  bool by_operation = false;
};

/// A family of operations, and its keys beyond those that every family has. Several folders may
/// each register a part of one.
struct Contract {
  std::string id;
  std::vector<Operation> operations;
  std::vector<Key> keys;
  /// The keys that are `by_operation` can be declared for each of these alone, as "SCOPE.KEY".
  Words scopes;
  /// Tensors of another family's operations that its "row_strides" may name too.
  Words tensors;
  /// Operations of earlier releases, each with the one that took its place.
  std::vector<std::pair<std::string, std::string>> renamed;
};

using RegisteredContract = Registered<std::vector<Contract> (*)()>;

/// Every family, whole, and each with the keys of every family added.
const std::vector<Contract>& all_contracts();
/// The keys that describe an implementation as a whole, and belong to no family.
const std::vector<Key>& implementation_keys();

/// The keys that "FAMILY.KEY", "FAMILY.OPERATION.KEY" or "KEY" stands for. The last may be of
/// several families. Throws InputError, with the nearest known name, if there is none.
std::vector<const Key*> keys_named(std::string_view name);
/// Throws InputError, with the nearest known name, unless some contract has the operation.
void require_operation(std::string_view name);
/// The tensors of a family's operations, or with an empty name, of every family's.
Words tensors_of(std::string_view family, bool with_stored);

}  // namespace qc
