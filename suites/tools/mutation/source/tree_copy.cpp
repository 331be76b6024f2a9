#include "suites/tools/mutation/source/tree_copy.hpp"

#include <algorithm>
#include <cstring>
#include <sstream>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "suites/harness/worker/launchers.hpp"
#include "suites/tools/mutation/source/working_tree.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kShownBuildBytes = 2000;

bool is_same(const fs::path& original, const fs::path& copy) {
  if (fs::is_symlink(original) || fs::is_symlink(copy)) {
    return fs::is_symlink(original) && fs::is_symlink(copy) &&
           fs::read_symlink(original) == fs::read_symlink(copy);
  }
  return fs::is_regular_file(copy) &&
         fs::status(original).permissions() == fs::status(copy).permissions() &&
         fs::file_size(original) == fs::file_size(copy) &&
         contents_of(original) == contents_of(copy);
}

fs::path list_of(const fs::path& copy) {
  return copy.string() + ".files";
}

fs::path lock_of(const fs::path& copy) {
  return copy.string() + ".lock";
}

/// Whether the place is free, or holds an earlier copy.
bool can_hold_copy(const fs::path& place) {
  if (!is_taken(place) && !is_taken(list_of(place))) return true;
  return is_taken(list_of(place)) && is_taken(lock_of(place)) && !fs::is_symlink(place);
}

}  // namespace

TreeCopy::TreeCopy(const MutationPlan& plan, const std::vector<std::string>& files,
                   const fs::path& work)
    : plan_(plan), files_(files) {
  for (Index number = 1; root_.empty(); ++number) {
    const fs::path candidate = work / fmt::format("copy-{}", number);
    if (!can_hold_copy(candidate)) continue;
    const fs::path lock = lock_of(candidate);
    lock_ = Descriptor(::open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (lock_.number() >= 0 && ::flock(lock_.number(), LOCK_EX | LOCK_NB) == 0) {
      root_ = candidate;
    } else if (errno != EWOULDBLOCK) {
      throw InputError(lock, fmt::format("cannot be locked: {}", std::strerror(errno)));
    }
  }
}

void TreeCopy::build_original() {
  update();
  if (const auto [succeeded, printed] = run_build(""); !succeeded) {
    throw InputError(fmt::format(
        "`{}` fails with no mutant, in the copy at {}:\n{}", plan_.build, root_.string(),
        printed.substr(printed.size() - std::min(printed.size(), kShownBuildBytes))));
  }
  original_outputs_ = outputs();
}

ShellResult TreeCopy::build(const SourceMutant& mutant) {
  if (mutated_ && mutated_ != mutant.file) write_file(root_ / mutated_->path, mutated_->text);
  mutated_ = mutant.file;
  write_file(root_ / mutated_->path, mutant.mutated_text());
  return run_build(mutant.id);
}

bool TreeCopy::outputs_are_unchanged() const {
  return !plan_.outputs.empty() && outputs() == original_outputs_;
}

ImplementationSpec TreeCopy::implementation() const {
  ImplementationSpec spec = plan_.implementation;
  std::vector<std::string> parts;
  for (const std::string& part : parts_of_name(spec.name)) {
    const bool is_path = !parts.empty() || part.find_first_of("./") != std::string::npos;
    const fs::path original = (plan_.root / part).lexically_normal();
    const fs::path inside = original.lexically_relative(plan_.root);
    // What was neither copied nor built, such as a virtual environment, is used where it lies.
    const bool copied = *inside.begin() != ".." && fs::exists(root_ / inside);
    parts.push_back(!is_path ? part : (copied ? root_ / inside : original).string());
  }
  spec.name = fmt::format("{}", fmt::join(parts, "@"));
  if (spec.name.find(root_.string()) == std::string::npos) {
    throw InputError(
        fmt::format("{} is neither in the copy at {} nor built there, so no mutant would reach it",
                    plan_.implementation.name, root_.string()));
  }
  return spec;
}

void TreeCopy::update() const {
  // The list tells a file that the user has since deleted from one that the build made.
  const fs::path list = list_of(root_);
  std::istringstream copied(fs::exists(list) ? contents_of(list) : "");
  for (std::string name; std::getline(copied, name);) {
    if (!std::ranges::binary_search(files_, name)) fs::remove(root_ / name);
  }
  write_file(list, fmt::format("{}\n", fmt::join(files_, "\n")));

  for (const std::string& name : files_) {
    const fs::path copy = root_ / name;
    if (is_same(plan_.root / name, copy)) continue;
    fs::create_directories(copy.parent_path());
    fs::remove_all(copy);
    fs::copy(plan_.root / name, copy, fs::copy_options::copy_symlinks);
  }
}

ShellResult TreeCopy::run_build(const std::string& mutant_id) const {
  if (plan_.build.empty()) return {true};
  return run_shell(fmt::format("export QUANTCHECK_SOURCE_MUTANT={}\n{}", mutant_id, plan_.build),
                   root_);
}

std::vector<std::string> TreeCopy::outputs() const {
  std::vector<std::string> contents(plan_.outputs.size());
  std::ranges::transform(plan_.outputs, contents.begin(),
                         [&](const std::string& name) { return contents_of(root_ / name); });
  return contents;
}

}  // namespace qc
