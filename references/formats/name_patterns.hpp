#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/json.hpp"

namespace qc {

/// The ways in which a config's entry can name modules.
enum class Syntax {
  kExact,
  /// Whole dotted segments, anywhere in the name: "mlp.gate" is not in "mlp.gate_proj".
  kSegments,
  kSubstring,
  /// Python's fnmatch on the whole name. `*` crosses dots.
  kGlob,
  /// Python's re.match: anchored at the start only.
  kRegex,
};

/// A Syntax::kRegex that matches what the Syntax::kGlob does.
std::string regex_of_glob(std::string_view glob);

/// Whether NamePatterns would take the text as a Syntax::kRegex.
bool is_regex(std::string_view text);

/// A list of patterns that finds those which match a name, in a time that depends little on how
/// many there are. Its work is bounded, since both come from strangers.
class NamePatterns {
 public:
  NamePatterns();
  ~NamePatterns();
  NamePatterns(NamePatterns&& other) noexcept;
  NamePatterns& operator=(NamePatterns&& other) noexcept;

  /// `id` is what matches() gives for it. Throws an InputError that names `source` if the pattern
  /// is malformed, or past a limit.
  void add(Syntax syntax, std::string_view text, const JsonView& source, Index id);
  /// Ascending, each once. Throws an InputError that names the pattern which is too costly.
  std::vector<Index> matches(std::string_view name) const;

 private:
  class Table;
  std::unique_ptr<Table> table_;
};

}  // namespace qc
