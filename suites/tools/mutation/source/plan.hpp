// What `mutate --source` changes, how it is built, and what judges it. docs/formats.md describes
// the file.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "suites/harness/worker/implementation.hpp"

namespace qc {

struct MutationPlan {
  /// One run of some suites.
  struct Check {
    /// Suites or properties. None is all.
    std::vector<std::string> suites;
    /// Added to the implementation's options.
    Settings options;
    /// For each property, in place of the tier's number.
    std::optional<Index> cases;
  };

  struct Target {
    /// Globs or folders, from the root.
    std::vector<std::string> files;
    /// With none, the files are not mutated.
    std::vector<Check> checks;
  };

  /// The tree that is copied. Commands run in the copy, and relative paths are taken from it.
  std::filesystem::path root;
  /// For the shell. Empty if nothing is compiled.
  std::string build;
  ImplementationSpec implementation;
  /// All that the build makes of the files. A mutant that changes none of it is equivalent.
  std::vector<std::string> outputs;
  /// Functions whose calls are not mutated, such as the project's own assertions.
  std::vector<std::string> ignored_calls;
  std::vector<Target> targets;
  /// Why no input can tell a mutant from the original, by its id.
  std::map<std::string, std::string> equivalent;

  /// The first that names the file, or null.
  const Target* target_of(const std::string& file) const;
};

MutationPlan load_mutation_plan(const std::filesystem::path& file);

/// Whether a glob matches the path, or a folder that holds it.
bool names_file(const std::string& pattern, const std::string& path);

}  // namespace qc
