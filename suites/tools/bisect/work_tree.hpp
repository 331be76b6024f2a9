// A second work tree of the user's repository, in which any commit can be built.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "suites/harness/worker/process.hpp"

namespace qc {

/// What --impl IMPL@CHECKOUT names.
class TrackedImplementation {
 public:
  /// Throws InputError unless it names a folder of a git repository.
  explicit TrackedImplementation(const std::string& name);

  const std::filesystem::path& checkout() const { return checkout_; }
  /// The top of the checkout's work tree.
  const std::filesystem::path& root() const { return root_; }

  /// In another work tree: the folder that stands for the checkout, the file that IMPL is or an
  /// empty path, and all of the name for --impl.
  std::filesystem::path checkout_in(const std::filesystem::path& tree) const;
  std::filesystem::path file_in(const std::filesystem::path& tree) const;
  std::string name_in(const std::filesystem::path& tree) const;

 private:
  /// Without the checkout.
  Words parts_;
  std::filesystem::path checkout_;
  std::filesystem::path root_;
  /// From the root, if IMPL is a file of the repository or of its build.
  std::filesystem::path file_;
};

/// What git printed, less its last newline. Throws InputError if it fails.
std::string git(const std::filesystem::path& folder, const std::string& arguments);

/// Makes `tree` a repository that borrows the objects of the one at `root`. Unlike `git worktree`,
/// this writes nothing there, so nothing is left to tidy however the process ends.
void make_work_tree(const std::filesystem::path& root, const std::filesystem::path& tree);

/// Runs a shell script that prints to `log`, and calls `meanwhile` until it has ended. On an
/// interruption it ends every process of the script, and throws Interrupted.
void run_interruptibly(const std::string& script, const std::filesystem::path& log,
                       const std::function<void()>& meanwhile);

}  // namespace qc
