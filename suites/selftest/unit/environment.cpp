// What the environment says to all unit tests: their seed, and which skips are allowed.

#include <cstdlib>
#include <fstream>
#include <regex>
#include <string>

#include <gtest/gtest.h>

namespace qc {
namespace {

/// RapidCheck draws at seed 1, or at QUANTCHECK_SEED. A user's own RC_PARAMS goes first.
void seed_rapidcheck() {
  const char* given = std::getenv("QUANTCHECK_SEED");
  const std::string seed = given == nullptr ? "1" : given;
  if (seed != "fresh") ::setenv("RC_PARAMS", ("seed=" + seed).c_str(), 0);
}

/// Fails a test that skips for a reason which the file does not list.
class SkipCheck final : public testing::EmptyTestEventListener {
 public:
  explicit SkipCheck(const char* file) : file_(file) {}

  void OnTestEnd(const testing::TestInfo& test) override {
    const testing::TestResult& result = *test.result();
    if (!result.Skipped()) return;
    const std::string reason = result.GetTestPartResult(result.total_part_count() - 1).message();
    std::ifstream lines(file_);
    for (std::string line; std::getline(lines, line);) {
      if (!line.empty() && line[0] != '#' && std::regex_match(reason, std::regex(line))) return;
    }
    ADD_FAILURE() << file_ << " does not list this skip: " << reason;
  }

 private:
  std::string file_;
};

[[maybe_unused]] const bool kApplied = [] {
  seed_rapidcheck();
  if (const char* file = std::getenv("QUANTCHECK_ALLOWED_SKIPS"))
    testing::UnitTest::GetInstance()->listeners().Append(new SkipCheck(file));
  return true;
}();

}  // namespace
}  // namespace qc
