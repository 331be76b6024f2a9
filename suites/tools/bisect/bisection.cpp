#include "suites/tools/bisect/bisection.hpp"

#include <algorithm>
#include <fstream>
#include <regex>

#include <fmt/format.h>

#include "references/base/text.hpp"
#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/worker/emulation.hpp"
#include "suites/harness/worker/interruption.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;
using enum CommitVerdict::Outcome;

// In the bisection's folder: the work tree, a line for each step, and what git printed.
constexpr const char* kTree = "tree";
constexpr const char* kSteps = "steps";
constexpr const char* kLog = "log";
/// It is there if the commit that is looked for is a fix.
constexpr const char* kSeeksFix = "seeks-fix";
constexpr std::size_t kShownBytes = 2000;

std::string end_of(const std::string& printed) {
  return printed.substr(printed.size() - std::min(printed.size(), kShownBytes));
}

/// The first is at the bad commit.
std::vector<CommitVerdict> steps_in(const fs::path& folder) {
  std::vector<CommitVerdict> steps;
  std::ifstream lines(folder / kSteps);
  // A line that has no end yet is still being written.
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    const JsonView step = JsonView::parse(line, folder / kSteps);
    steps.push_back({step["commit"].text(), step["subject"].text(),
                     kOutcomeNames.parse(step["outcome"].text()), step["reason"].text(),
                     step["details"].text()});
  }
  return steps;
}

CommitVerdict described(const fs::path& tree, const std::string& revision) {
  const std::string line =
      git(tree, "log -1 --no-show-signature --format='%H %s' " + revision + " --");
  const std::size_t space = line.find(' ');
  return {line.substr(0, space), line.substr(space + 1)};
}

std::string commit_named(const fs::path& root, const std::string& revision) {
  const ShellResult found = run_shell("git rev-parse --verify --quiet --end-of-options " +
                                          shell_word(revision + "^{commit}") + " 2>/dev/null",
                                      root);
  if (!found.succeeded) throw InputError(root, "has no commit " + revision);
  return found.printed.substr(0, found.printed.find('\n'));
}

std::vector<CommitVerdict> candidates_in(const fs::path& tree) {
  static const std::regex kConclusion(R"(^# (possible )?first \S+ commit: \[([0-9a-f]+)\])");
  std::vector<CommitVerdict> candidates;
  const std::string log = git(tree, "bisect log");
  for (const std::string_view line : split(log, '\n')) {
    std::match_results<std::string_view::const_iterator> match;
    if (std::regex_search(line.begin(), line.end(), match, kConclusion) &&
        std::ranges::count(candidates, match.str(2), &CommitVerdict::commit) == 0)
      candidates.insert(candidates.begin(), described(tree, match.str(2)));
  }
  return candidates;
}

/// A commit that fails in another way than the bad one is skipped, since that is another bug.
void judge(CommitVerdict& verdict, const CaseResult& result, const ImplementationSpec& spec,
           const std::vector<CommitVerdict>& steps) {
  const Words unemulated =
      spec.emulate.empty() ? Words() : InterpreterUse{result.evidence.instructions}.complaints();
  const auto headline_of = [](const Failure& failure) {
    return headline(failure) + (failure.diagnosis.undeclared ? ", outside the declaration" : "");
  };
  if (result.failure) {
    const bool alike = steps.empty() || steps.front().reason == headline_of(*result.failure);
    verdict.outcome = alike && result.failure->kind != FailureKind::kWeakCase ? kFailed : kSkipped;
    verdict.reason = (alike ? "" : "it fails in another way: ") + headline_of(*result.failure);
    verdict.details = result.failure->what();
  } else if (result.skipped_because) {
    verdict.reason = *result.skipped_because;
  } else if (result.evidence.declined) {
    // That is right where the bug is a missing refusal. Otherwise the feature is not there yet.
    const bool wanted = !steps.empty() && steps.front().reason.ends_with("outside the declaration");
    verdict.outcome = wanted ? kPassed : kSkipped;
    verdict.reason = "it refuses the case, outside its declaration";
  } else if (!unemulated.empty()) {
    verdict.reason = unemulated.front();
  } else {
    verdict.outcome = kPassed;
  }
}

}  // namespace

Json to_json(const CommitVerdict& verdict) {
  return Json{{"commit", verdict.commit},
              {"subject", verdict.subject},
              {"outcome", kOutcomeNames(verdict.outcome)},
              {"reason", verdict.reason},
              {"details", verdict.details}};
}

Bisection bisect(const TrackedImplementation& tracked, const std::string& good,
                 const std::string& bad, const std::string& step,
                 const std::function<void(const CommitVerdict&)>& progressed) {
  const std::string good_commit = commit_named(tracked.checkout(), good);
  const std::string bad_commit = commit_named(tracked.checkout(), bad);
  if (good_commit == bad_commit) throw InputError("--good and --bad are the same commit");
  const TemporaryDirectory scratch;
  const fs::path folder = fs::absolute(scratch.path());
  const fs::path tree = folder / kTree;
  make_work_tree(tracked.root(), tree);
  Bisection result{.seeks_fix = run_shell(fmt::format("git merge-base --is-ancestor {} {}",
                                                      bad_commit, good_commit),
                                          tree)
                                    .succeeded};
  if (result.seeks_fix) write_file(folder / kSeeksFix, "");

  // Any other status is a fault of the step's own, and must end the search.
  fs::create_directory(folder / "tmp");
  write_file(folder / "step.sh",
             fmt::format("cd {} && TMPDIR={} {} {}\ncase $? in 0) ;; 1) exit 1 ;; 77) exit 125 ;; "
                         "*) exit 255 ;; esac\n",
                         shell_word(fs::current_path().string()),
                         shell_word((folder / "tmp").string()), step, shell_word(folder.string())));
  const auto run = [&](const std::string& script) {
    run_interruptibly(fmt::format("cd {} && {}", shell_word(tree.string()), script), folder / kLog,
                      [&] {
                        const std::vector<CommitVerdict> steps = steps_in(folder);
                        while (result.steps.size() < steps.size())
                          progressed(result.steps.emplace_back(steps[result.steps.size()]));
                      });
  };
  const auto stopped = [&] {
    return InputError("the search stopped:\n" + end_of(contents_of(folder / kLog)));
  };
  const auto require = [&](const char* option, const std::string& commit,
                           CommitVerdict::Outcome outcome) {
    run(fmt::format("git checkout --quiet --force --detach {} && sh ../step.sh", commit));
    if (result.steps.empty() || result.steps.back().commit != commit) throw stopped();
    const CommitVerdict& found = result.steps.back();
    if (found.outcome == outcome) return;
    throw InputError(fmt::format(
        "the case must {} at {}, and it {}{}{}", outcome == kFailed ? "fail" : "pass", option,
        found.outcome == kSkipped ? "was skipped: " + found.reason : kOutcomeNames(found.outcome),
        found.details.empty() ? "" : "\n", found.details));
  };
  require("--bad", bad_commit, kFailed);
  require("--good", good_commit, kPassed);

  run(fmt::format("git bisect start {} {} -- && git bisect run sh ../step.sh",
                  result.seeks_fix ? good_commit : bad_commit,
                  result.seeks_fix ? bad_commit : good_commit));
  result.candidates = candidates_in(tree);
  if (result.candidates.empty()) throw stopped();
  return result;
}

Side take_step(const fs::path& folder, const TrackedImplementation& tracked,
               const std::string& build, ImplementationSpec spec,
               const std::function<CaseResult(Implementation&)>& run) {
  const fs::path tree = folder / kTree;
  CommitVerdict verdict = described(tree, "HEAD");
  spec.name = tracked.name_in(tree);
  std::optional<Implementation> implementation;
  verdict.reason = "it does not build";
  try {
    const ShellResult built =
        build.empty() ? ShellResult{true} : run_shell(build, tracked.checkout_in(tree));
    if (!built.succeeded) throw InputError(end_of(built.printed));
    verdict.reason = "it does not load";
    implementation.emplace(spec);
  } catch (const InputError& error) {
    verdict.details = error.what();
  } catch (const Unavailable& unavailable) {
    verdict.details = unavailable.what();
  }
  if (implementation) {
    verdict.reason.clear();
    judge(verdict, run(*implementation), spec, steps_in(folder));
    implementation.reset();
  }

  // Ignored files stay, so that builds are incremental. But the next commit must not be judged by
  // this one's library.
  if (const fs::path file = tracked.file_in(tree); !file.empty()) fs::remove(file);
  git(tree, "reset --quiet --hard");
  git(tree, "clean --quiet -fd");
  std::ofstream(folder / kSteps, std::ios::app) << compact(to_json(verdict)) << '\n';
  if (verdict.outcome == kSkipped) return Side::kUnknown;
  return (verdict.outcome == kFailed) == fs::exists(folder / kSeeksFix) ? Side::kBefore
                                                                        : Side::kAfter;
}

}  // namespace qc
