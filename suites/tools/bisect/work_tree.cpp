#include "suites/tools/bisect/work_tree.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <thread>

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "suites/harness/report/printable.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/harness/worker/launchers.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kTick{10};
constexpr std::chrono::seconds kTimeToEnd{3};

bool is_inside(const fs::path& path, const fs::path& folder) {
  return *path.lexically_relative(folder).begin() != "..";
}

void end_group(pid_t leader) {
  ::kill(-leader, SIGTERM);
  const auto deadline = std::chrono::steady_clock::now() + kTimeToEnd;
  while (::kill(-leader, 0) == 0 && std::chrono::steady_clock::now() < deadline) {
    ::waitpid(leader, nullptr, WNOHANG);
    std::this_thread::sleep_for(kTick);
  }
  ::kill(-leader, SIGKILL);
  ::waitpid(leader, nullptr, 0);
}

}  // namespace

TrackedImplementation::TrackedImplementation(const std::string& name)
    : parts_(parts_of_name(name)) {
  // A hook or an alias sets these, and every git command would then work on the user's repository.
  for (const char* variable :
       {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"})
    ::unsetenv(variable);
  const auto is_checkout = [](const fs::path& place) {
    return !fs::exists(place / "bin" / "python");
  };
  const auto place = std::find_if(parts_.begin() + 1, parts_.end(), is_checkout);
  if (place == parts_.end())
    throw InputError(
        "bisect takes --impl IMPL@CHECKOUT, such as aiter@./aiter or build/kernels.so@.");
  if (!fs::is_directory(*place)) throw InputError(*place, "is not a folder");
  checkout_ = fs::canonical(*place);
  root_ = fs::canonical(git(checkout_, "rev-parse --show-toplevel"));
  parts_.erase(place);

  const fs::path file = parts_.front();
  if (parts_.front().find_first_of("./") == std::string::npos) return;
  const fs::path from_here =
      fs::weakly_canonical(fs::absolute(file).parent_path()) / file.filename();
  const fs::path from_checkout = (checkout_ / file).lexically_normal();
  // A Python file outside the repository is the same at every commit, and imports from it.
  if (file.extension() == ".py" && fs::exists(file) && !is_inside(from_here, root_)) return;
  const fs::path& inside = is_inside(from_here, checkout_) ? from_here : from_checkout;
  if (!is_inside(inside, root_))
    throw InputError(file, "lies outside the checkout, so it would be the same at every commit");
  file_ = inside.lexically_relative(root_);
}

fs::path TrackedImplementation::checkout_in(const fs::path& tree) const {
  return (tree / checkout_.lexically_relative(root_)).lexically_normal();
}

fs::path TrackedImplementation::file_in(const fs::path& tree) const {
  return file_.empty() ? file_ : tree / file_;
}

std::string TrackedImplementation::name_in(const fs::path& tree) const {
  Words parts = parts_;
  if (!file_.empty()) parts.front() = file_in(tree);
  if (file_.empty() || file_.extension() == ".py") parts.push_back(checkout_in(tree));
  return fmt::format("{}", fmt::join(parts, "@"));
}

std::string git(const fs::path& folder, const std::string& arguments) {
  auto [succeeded, printed] = run_shell("git --no-optional-locks " + arguments, folder);
  if (printed.ends_with('\n')) printed.pop_back();
  if (!succeeded) throw InputError(folder, "git: " + printed);
  return printed;
}

void make_work_tree(const fs::path& root, const fs::path& tree) {
  git(root, fmt::format("clone --quiet --shared --no-checkout . {}", shell_word(tree.string())));
  // The clone of a shallow repository shares nothing, and has only the commits of its branches.
  write_file(tree / ".git/objects/info/alternates",
             (root / git(root, "rev-parse --git-path objects")).string() + "\n");
}

void run_interruptibly(const std::string& script, const fs::path& log,
                       const std::function<void()>& meanwhile) {
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  std::string text = fmt::format("exec </dev/null >{} 2>&1\n{}", shell_word(log.string()), script);
  const std::array<char*, 4> arguments{shell.data(), flag.data(), text.data(), nullptr};
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t leader = 0;
  const int error =
      ::posix_spawn(&leader, shell.c_str(), nullptr, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0) throw InputError(shell, "cannot be started");
  try {
    while (::waitpid(leader, nullptr, WNOHANG) == 0) {
      throw_if_interrupted();
      meanwhile();
      std::this_thread::sleep_for(kTick);
    }
  } catch (...) {
    end_group(leader);
    throw;
  }
  meanwhile();
}

}  // namespace qc
