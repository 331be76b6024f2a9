// quantcheck's properties as GoogleTest tests. Link the CMake target quantcheck::gtest.
//
//   testing::InitGoogleTest(&argc, argv);
//   quantcheck::register_tests({"--impl", "./my_kernels.so", "--suite", "moe"});
//   return RUN_ALL_TESTS();
//
// Each test runs the command `quantcheck`, so your program shares no thread, signal handler or
// library with it, and outlives a kernel that crashes. This header needs C++17.
#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <fnmatch.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace quantcheck {
namespace detail {

using Words = std::vector<std::string>;

/// The command's exit statuses for an error, and for a run that checked nothing.
inline constexpr int kUnusable = 2;
inline constexpr int kNothingChecked = 77;

[[noreturn]] inline void refuse(const std::string& reason) {
  std::cerr << "quantcheck: " << reason << '\n';
  std::exit(kUnusable);
}

struct Finished {
  int status;
  std::string printed;
};

/// What it printed includes standard error if `with_errors`. Otherwise that is this program's.
inline Finished execute(Words command, bool with_errors) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) refuse(std::strerror(errno));
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  if (with_errors) ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  pid_t child = 0;
  const int error =
      ::posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  if (error != 0) refuse(command[0] + " cannot be started: " + std::strerror(error));

  std::string printed;
  std::array<char, 4096> buffer{};
  while (const ssize_t count = TEMP_FAILURE_RETRY(::read(ends[0], buffer.data(), buffer.size()))) {
    if (count < 0) refuse(std::strerror(errno));
    printed.append(buffer.data(), static_cast<std::size_t>(count));
  }
  ::close(ends[0]);
  int status = 0;
  if (TEMP_FAILURE_RETRY(::waitpid(child, &status, 0)) < 0) refuse(std::strerror(errno));
  if (WIFEXITED(status)) return {WEXITSTATUS(status), printed};
  return {kUnusable, printed + "quantcheck died of signal " + std::to_string(WTERMSIG(status))};
}

/// Whether the filter selects any test of the program, in this shard or in another.
inline bool filter_selects_any(const testing::UnitTest& program) {
  const std::string filter = testing::GTEST_FLAG(filter);
  const std::size_t dash = filter.find('-');
  const std::string wanted = dash == 0 ? "*" : filter.substr(0, dash);
  const std::string unwanted = dash == std::string::npos ? "" : filter.substr(dash + 1);
  const auto matches = [](const std::string& patterns, const std::string& name) {
    std::istringstream stream(patterns);
    for (std::string pattern; std::getline(stream, pattern, ':');) {
      if (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return true;
    }
    return false;
  };
  for (int i = 0; i < program.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *program.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      const std::string name = std::string(suite.name()) + "." + suite.GetTestInfo(j)->name();
      if (matches(wanted, name) && !matches(unwanted, name)) return true;
    }
  }
  return false;
}

/// Fails a program that checked nothing, which GoogleTest would pass.
class Tally final : public testing::EmptyTestEventListener {
 public:
  explicit Tally(Words named) : named_(std::move(named)) {}

  void record(const std::string& property, bool checked) {
    checked_["quantcheck"] |= checked;
    // A suite's other tests may lie in other shards.
    if (std::getenv("GTEST_TOTAL_SHARDS") != nullptr) return;
    for (const std::string& name : named_) {
      if (name == property || name == property.substr(0, property.find('.')))
        checked_[name] |= checked;
    }
  }

 private:
  void OnTestProgramStart(const testing::UnitTest& /*program*/) override {
    if (testing::GTEST_FLAG(repeat) == 0) refuse("--gtest_repeat=0 would check nothing");
  }

  void OnTestIterationEnd(const testing::UnitTest& program, int /*iteration*/) override {
    if (program.test_to_run_count() == 0 && !filter_selects_any(program))
      ADD_FAILURE() << "NOT CHECKED: --gtest_filter matches no test";
    for (const auto& [name, checked] : checked_) {
      if (!checked) ADD_FAILURE() << "NOT CHECKED: every test of " << name << " was skipped";
    }
  }

  Words named_;
  std::map<std::string, bool> checked_;
};

class PropertyTest : public testing::Test {
 public:
  PropertyTest(Words command, std::string property, Tally& tally)
      : command_(std::move(command)), property_(std::move(property)), tally_(tally) {}

 private:
  void TestBody() override {
    command_.insert(command_.end(), {"--suite", property_});
    const auto [status, printed] = execute(command_, true);
    tally_.record(property_, status != kNothingChecked);
    if (status == kNothingChecked) GTEST_SKIP() << printed;
    if (status != 0) GTEST_FAIL() << printed;
    std::cout << printed;
  }

  Words command_;
  std::string property_;
  Tally& tally_;
};

}  // namespace detail

/// Registers a test for each property that `quantcheck run OPTIONS` would run. The property
/// moe.whole_path is the test `whole_path` of the test suite `prefix` + "moe". The program exits
/// with status 2 if an option is wrong. `command` is where quantcheck is.
inline void register_tests(const std::vector<std::string>& options, const std::string& prefix = "",
                           const std::string& command = QUANTCHECK_COMMAND) {
  using detail::Words;
  Words listing{command, "run", "--list"};
  listing.insert(listing.end(), options.begin(), options.end());
  const detail::Finished listed = detail::execute(listing, false);
  if (listed.status != 0) detail::refuse("no test was registered");

  const Words shared{"--impl",       "--mutant",      "--bugs",   "--set",   "--numerics",
                     "--timeout",    "--tier",        "--seed",   "--cases", "--case",
                     "--checkpoint", "--shapes-from", "--expect", "--save",  "--jobs"};
  Words run{command, "run"};
  Words named;
  for (std::size_t i = 0; i < options.size(); ++i) {
    const std::size_t equals = options[i].find('=');
    const std::string name = options[i].substr(0, equals);
    if (name != "--suite" && std::count(shared.begin(), shared.end(), name) == 0)
      detail::refuse(name + " does not apply to GoogleTest's tests");
    const std::string value =
        equals == std::string::npos ? options.at(++i) : options[i].substr(equals + 1);
    if (name == "--suite") {
      named.push_back(value);
    } else {
      run.insert(run.end(), {name, value});
    }
  }

  // Runners start tests side by side, and count one core for each.
  if (std::count(run.begin(), run.end(), "--jobs") == 0) run.insert(run.end(), {"--jobs", "1"});

  auto* tally = new detail::Tally(named);  // GoogleTest owns its listeners and its tests.
  testing::UnitTest::GetInstance()->listeners().Append(tally);
  std::istringstream properties(listed.printed);
  for (std::string id; std::getline(properties, id);) {
    const std::size_t dot = id.find('.');
    testing::RegisterTest((prefix + id.substr(0, dot)).c_str(), id.substr(dot + 1).c_str(), nullptr,
                          nullptr, __FILE__, __LINE__,
                          [=] { return new detail::PropertyTest(run, id, *tally); });
  }
}

}  // namespace quantcheck
