#include "suites/tools/mutation/source/working_tree.hpp"

#include <algorithm>
#include <sstream>

#include "references/base/input_error.hpp"
#include "suites/harness/report/printable.hpp"
#include "suites/harness/worker/process.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::string git(const fs::path& root, const std::string& arguments) {
  // Without the lock, git would refresh the user's index.
  ShellResult result =
      run_shell("git --no-optional-locks -c core.quotePath=false " + arguments, root);
  if (!result.succeeded)
    throw InputError(root, "git: " + result.printed.substr(0, result.printed.find('\n')));
  return std::move(result.printed);
}

/// A folder that an outer checkout ignores is not its concern.
bool is_checkout(const fs::path& root) {
  return run_shell("git rev-parse && ! git check-ignore --quiet \"$PWD\"", root).succeeded;
}

void add_files(const fs::path& folder, const fs::path& except, std::vector<fs::path>& files) {
  std::vector<fs::path> entries;
  if (is_checkout(folder)) {
    for (const std::string& name : split(git(folder, "ls-files -zco --exclude-standard"), '\0'))
      entries.push_back((folder / name).lexically_normal());
  } else {
    entries.assign(fs::recursive_directory_iterator(folder), {});
  }
  for (const fs::path& entry : entries) {
    if (entry.string().starts_with((except / "").string())) continue;
    const fs::file_status status = fs::symlink_status(entry);
    if (fs::is_regular_file(status) || fs::is_symlink(status)) files.push_back(entry);
    if (fs::is_directory(status) && fs::exists(entry / ".git")) add_files(entry, except, files);
  }
}

/// From "@@ -10,2 +12,3 @@", in which a count of 1 is left out.
Range new_lines_of(const std::string& hunk_header) {
  std::istringstream numbers(hunk_header.substr(hunk_header.find('+')));
  Range lines{0, 1};
  numbers >> lines.first;
  if (numbers.get() == ',') numbers >> lines.count;
  return lines;
}

}  // namespace

std::vector<std::string> files_of_tree(const fs::path& root, const fs::path& except) {
  std::vector<fs::path> files;
  add_files(root, except, files);
  std::set<std::string> names;
  for (const fs::path& file : files) names.insert(file.lexically_relative(root));
  return {names.begin(), names.end()};
}

ChangedLines::ChangedLines(const fs::path& root, const std::string& revision) {
  const std::string diff =
      git(root,
          "diff --unified=0 --relative --find-renames --no-color --no-ext-diff --dst-prefix=b/ "
          "--end-of-options " +
              shell_word(revision) + " --");
  std::string file;
  for (const std::string& line : split(diff, '\n')) {
    // git ends a name that holds a space with a tab.
    if (line.starts_with("+++ b/")) file = line.substr(6, line.find('\t') - 6);
    if (line.starts_with("@@ ")) hunks_[file].push_back(new_lines_of(line));
  }
  for (const std::string& name : split(git(root, "ls-files -zo --exclude-standard"), '\0'))
    untracked_.insert(name);
}

bool ChangedLines::touch(const std::string& file, Range lines) const {
  const auto found = hunks_.find(file);
  if (found == hunks_.end()) return untracked_.contains(file);
  return std::ranges::any_of(found->second, [&](Range hunk) {
    return std::max(hunk.first, lines.first) < std::min(hunk.end(), lines.end());
  });
}

}  // namespace qc
