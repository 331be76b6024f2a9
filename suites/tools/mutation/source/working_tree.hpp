// The user's own tree, which is only ever read.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "references/base/grid.hpp"

namespace qc {

/// Files and links, from the root, in order. In a git checkout, all but the ignored ones, with
/// those of submodules. Nothing under `except` is listed.
std::vector<std::string> files_of_tree(const std::filesystem::path& root,
                                       const std::filesystem::path& except);

/// The lines that differ from a git revision, committed or not.
class ChangedLines {
 public:
  ChangedLines(const std::filesystem::path& root, const std::string& revision);

  bool touch(const std::string& file, Range lines) const;

 private:
  std::map<std::string, std::vector<Range>> hunks_;
  std::set<std::string> untracked_;
};

}  // namespace qc
