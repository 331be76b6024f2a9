#pragma once

#include <memory>
#include <string>
#include <vector>

#include "suites/tools/mutation/source/tokens.hpp"

namespace qc {

struct SourceFile {
  /// From the root of the tree.
  std::string path;
  Language language;
  std::string text;
};

/// Both count from 1.
struct Position {
  Index line;
  Index column;
};

struct SourceMutant {
  /// A hash of the change and its line's text. Edits elsewhere in the file leave it alone.
  std::string id;
  std::string mutator;
  std::shared_ptr<const SourceFile> file;
  Range replaced;
  std::string replacement;

  Position start() const;
  Position end() const;
  std::string mutated_text() const;
  /// The lines that it touches, as one, before the change and after.
  std::string before() const;
  std::string after() const;
};

std::vector<SourceMutant> mutants_of(const std::shared_ptr<const SourceFile>& file,
                                     const std::vector<std::string>& ignored_calls);

}  // namespace qc
