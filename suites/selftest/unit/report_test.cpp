#include <limits>

#include <gmock/gmock.h>

#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/report/junit.hpp"

namespace qc {
namespace {

using testing::HasSubstr;

TEST(Printable, SpellsOutWhatIsNotText) {
  EXPECT_EQ(printable("Zoë\t🙂\n"), "Zoë\t🙂\n");
  EXPECT_EQ(printable({"\0\x7f\xc2\x9b", 4}), R"(\x00\x7f\u009b)");
  // A stray byte, a long form of "/", a surrogate, a code past the last, and two cut short.
  EXPECT_EQ(printable("\xff \xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xc3 \xe2\x82"),
            R"(\xff \xc0\xaf \ud800 \xf4\x90\x80\x80 \xc3 \xe2\x82)");
}

TEST(Finding, ComesBackFromJsonAsItWas) {
  ErrorMap map{"output", {"token", 1, 1}, {"column", 5, 3}, Grid<float>(1, 2, 1.0001F)};
  map.ratios(0, 1) = std::numeric_limits<float>::infinity();
  const Failure failure(FailureKind::kWrongValues, "moe.forward", "wrong",
                        {"one expert", Cause{MistakeKind::kRouting, "words"}, true, map});
  const Finding finding{"moe.whole_path",
                        {{"z", 1.0}, {"a", Index{1}}},
                        "a case",
                        failure,
                        std::pair("moe.gemm", failure),
                        "case.json",
                        "quantcheck replay case.json",
                        5,
                        2};

  const Finding back = finding_from(JsonView::parse(compact(to_json(finding)), "test"));
  EXPECT_EQ(to_text(back), to_text(finding));
  EXPECT_EQ(back.params, finding.params);
  EXPECT_EQ(back.failure.diagnosis.map.value().ratios, map.ratios);
  EXPECT_EQ(back.failure.diagnosis.map.value().col.step, 3);
}

TEST(Junit, FailsEachBugThatWasNotKilledAndEachProblem) {
  const std::string xml =
      to_junit(JsonView::parse(R"({"mutation": {"problems": ["idle test"], "bugs": [
      {"id": "a", "title": "", "status": "killed"},
      {"id": "b", "title": "x < y", "status": "not-reached"}]}})",
                               "test"));
  EXPECT_THAT(xml, HasSubstr(R"(<testsuites name="quantcheck" tests="3" failures="2")"));
  EXPECT_THAT(xml, HasSubstr(R"(<failure message="not-reached">x &lt; y</failure>)"));
}

}  // namespace
}  // namespace qc
