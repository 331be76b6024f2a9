#include "suites/harness/run/runner.hpp"

#include <algorithm>
#include <numeric>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "generators/space/product_space.hpp"
#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

PropertyResult run_sizes(const std::function<void(const Params&, Trial&)>& check) {
  const auto space = [](const Scope&) {
    return std::make_unique<ProductSpace>(
        std::vector<ProductSpace::Axis>{{"size", std::vector<Index>{1, 2, 3, 4}}});
  };
  Implementation builtin({});
  return run_property({"test.sizes", "", 4, space, check}, builtin, {});
}

TEST(Runner, ACaseThatZerosWouldPassIsADefect) {
  const PropertyResult result = run_sizes([](const Params&, Trial& trial) {
    trial.expect_within(Grid<double>(1, 1, 0.5), Estimates(1, 1, Estimate{0.5, 1, 1}), {});
  });
  ASSERT_EQ(result.findings.size(), 1U);
  EXPECT_EQ(result.findings[0].failure.kind, FailureKind::kWeakCase);
  EXPECT_THAT(result.findings[0].failure.what(), HasSubstr("all-zero"));
}

TEST(Runner, ACheckThatExpectsNothingIsADefect) {
  const PropertyResult result = run_sizes([](const Params&, Trial&) {});
  EXPECT_EQ(result.passed, 0);
  EXPECT_EQ(result.findings.at(0).failure.kind, FailureKind::kWeakCase);
}

TEST(Runner, ShrinkingKeepsTheKindOfFailure) {
  const PropertyResult result = run_sizes([](const Params& params, Trial& trial) {
    trial.expect(params.size("size") < 3, FailureKind::kWrongLayout, "");
    trial.expect(params.size("size") < 2, FailureKind::kWrongValues, "");
  });
  ASSERT_EQ(result.findings.size(), 2U);
  EXPECT_THAT(result.findings[0].description, HasSubstr("size=2 "));
  EXPECT_THAT(result.findings[1].description, HasSubstr("size=3 "));
  EXPECT_EQ(result.passed, 1);
  EXPECT_EQ(result.failed, 3);
}

TEST(Trial, RecordsCallsAsTheInterceptorsLeftThemAndWhatWasExpected) {
  const auto appending = [](Index digit) {
    return Interceptor{.adjust = [=](Call& call) {
      call.set("schedule", 10 * call.attributes.integer("schedule") + digit);
    }};
  };
  Implementation builtin({});
  Transcript transcript;
  Trial trial(builtin, 1, {.interceptor = appending(3), .transcript = &transcript});
  trial.intercept(appending(2));
  trial.invoke(Call("release"));
  EXPECT_THROW(trial.expect_within(Grid<double>(1, 1, 5), Estimates(1, 1, Estimate{1}), {"sum"}),
               Failure);

  ASSERT_EQ(transcript.size(), 3U);
  EXPECT_EQ(std::get<Call>(transcript[0]).attributes.integer("schedule"), 123);
  EXPECT_TRUE(std::holds_alternative<Reply>(transcript[1]));
  EXPECT_EQ(std::get<ExpectedWithin>(transcript[2]).tensor, "sum");
  EXPECT_EQ(std::get<ExpectedWithin>(transcript[2]).actual(0, 0), 5);
}

TEST(Runner, SkipsAreCountedByReason) {
  const PropertyResult result = run_sizes([](const Params&, Trial&) { throw Skip("no card"); });
  EXPECT_EQ(result.passed, 0);
  EXPECT_THAT(result.skips, ElementsAre(Pair("no card", 4)));
}

TEST(Runner, ASpaceWithNoValidCaseIsAnErrorAndNoEndlessSearch) {
  const ProductSpace space({{"size", std::vector<Index>{1, 2}}},
                           [](const Params&) { return false; });
  EXPECT_THROW(generate_case(space, 1, 0), InputError);
}

/// Without running a case, so that every suite and many seeds are cheap.
TEST(Suites, EverySeedHitsEveryEdgeClass) {
  Declaration declaration = Implementation({}).declaration();
  declaration.override_value("linear.huge", "weights input output");
  for (const Suite& suite : all_suites()) {
    for (const Property& property : suite.properties) {
      if (property.input != Input::kGenerated) continue;
      const Tier lowest = suite.id == "large" ? Tier::kComprehensive : Tier::kQuick;
      const std::unique_ptr<CaseSpace> space = property.space({declaration, lowest});
      const std::vector<std::string> classes = space->edge_classes();
      for (Index seed = 0; seed < 3; ++seed) {
        for (Index index = 0; index < std::ssize(classes); ++index) {
          const Params params = generate_case(*space, seed, index);
          EXPECT_THAT(space->classify(params), testing::Contains(classes[index])) << property.id;
          EXPECT_NO_THROW(property_of_case(property.id, params)) << property.id;
        }
      }
    }
  }
}

TEST(Spaces, AnEdgeClassOfOneAxisIsMetInOneDraw) {
  std::vector<Index> sizes(200);
  std::iota(sizes.begin(), sizes.end(), 0);
  Index draws = 0;
  UnionSpace space;
  space.add_part({{"part", Index{0}}}, {{"other", sizes}});
  space.add_part({{"part", Index{1}}}, {{"size", sizes}},
                 [&](const Params&) { return ++draws > 0; });
  for (const Index size : sizes)
    EXPECT_EQ(generate_case(space, 1, 200 + size).integer("size"), size);
  EXPECT_EQ(draws, 200);
}

/// Text is often what could be taken for a number, a flag, a separator or a quote.
rc::Gen<Params::Value> any_value() {
  const auto pieces = rc::gen::element<std::string>("a", "1", ".", "e", "-", "true", "null", " ",
                                                    ",", "=", "\"", "\\", "\n", "é");
  const auto text = rc::gen::map(
      rc::gen::scale(0.05, rc::gen::container<std::vector<std::string>>(pieces)),
      [](const auto& some) { return std::accumulate(some.begin(), some.end(), std::string()); });
  return rc::gen::oneOf(rc::gen::cast<Params::Value>(rc::gen::arbitrary<bool>()),
                        rc::gen::cast<Params::Value>(rc::gen::arbitrary<Index>()),
                        rc::gen::cast<Params::Value>(rc::gen::arbitrary<double>()),
                        rc::gen::cast<Params::Value>(text));
}

RC_GTEST_PROP(Params, AreReadBackFromTheirText, ()) {
  Params params;
  for (const Params::Value& value : *rc::gen::container<std::vector<Params::Value>>(any_value()))
    params.set("key_" + std::to_string(params.entries().size()), value);
  RC_LOG() << to_string(params);
  RC_ASSERT(Params::from_text(to_string(params)) == params);
}

}  // namespace
}  // namespace qc
