#include <gmock/gmock.h>

#include "references/base/files.hpp"
#include "references/model/model_spec.hpp"

namespace qc {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Pair;
using testing::ThrowsMessage;
using Size = ModelSpec::Size;

auto table_of(std::string_view text, std::string_view key) {
  return JsonView::table<Index>(text, "file", key, [](std::string_view, const JsonView& entry) {
    return entry["n"].integer();
  });
}

ModelSpec spec_of(std::string_view config) {
  const TemporaryDirectory folder;
  write_file(folder.path() / "config.json", config);
  return ModelSpec(ModelConfig(folder.path()));
}

TEST(JsonView, ARepeatedKeyHasItsFirstPlaceAndItsLastValueAsInPython) {
  const JsonView object = JsonView::parse(R"({"b": {"x": 1}, "c": 2, "a": 3, "b": {"y": 4}})", "");
  EXPECT_THAT(object.members_as_written(), ElementsAre(Key("b"), Key("c"), Key("a")));
  EXPECT_THAT(object.members(), ElementsAre(Key("a"), Key("b"), Key("c")));
  EXPECT_THAT(object["b"].keys(), ElementsAre("y"));
}

TEST(JsonView, ATableIsSortedAndTheLastOfARepeatedKeyCounts) {
  EXPECT_THAT(table_of(R"({"b": {"n": 1}, "a": {"n": 2, "m": [{}]}, "b": {"n": 3}})", ""),
              ElementsAre(Pair("a", 2), Pair("b", 3)));
  EXPECT_THAT(
      table_of(R"({"t": {"a": {"n": 1}}, "t": {"b": {"n": 2}}, "u": {"t": {"c": 3}}})", "t"),
      ElementsAre(Pair("b", 2)));
}

TEST(JsonView, ATablesComplaintsNameTheKey) {
  for (const auto& [text, complaint] : {std::pair(R"({"t": {"a": {"n": 1.5}}})", "t.a.n must be"),
                                        std::pair(R"({"t": [{"n": 1}]})", "t must be an object"),
                                        std::pair(R"({"u": {}})", "t is missing")}) {
    const std::string_view json = text;
    EXPECT_THAT([&] { table_of(json, "t"); }, ThrowsMessage<InputError>(HasSubstr(complaint)));
  }
}

TEST(ModelSpec, ReadsSizesUnderEachOfTheirKeysAndRefusesTwoThatDiffer) {
  const ModelSpec spec = spec_of(R"({"text_config": {"moe_num_experts": 64, "moe_k": 6}})");
  EXPECT_EQ(spec.experts(), 64);
  EXPECT_EQ(spec.required(Size::kTopK, 64), 6);
  const ModelSpec both = spec_of(R"({"num_experts": 8, "num_local_experts": 4})");
  EXPECT_THAT([&] { both.required(Size::kExperts, 64); },
              ThrowsMessage<InputError>(HasSubstr("num_local_experts is 4, but num_experts is 8")));
}

}  // namespace
}  // namespace qc
