// The FP8 type that an implementation picks for a card.

#include <fmt/core.h>

#include "generators/cases/dispatch/architectures.hpp"
#include "generators/space/product_space.hpp"
#include "suites/dispatch/properties.hpp"

namespace qc {
namespace {

constexpr const char* kOperation = "fp8.native_type";

void check(const Params& params, Trial& trial) {
  trial.declaration().require({kOperation});
  const ArchitectureName name(params.text("arch"), kSuffixKindNames.parse(params.text("suffix")),
                              Random(params.seed()));
  Reply reply = trial.invoke(Call(kOperation).set("arch", name.text));
  // Only the matrix units of CDNA 3 take fnuz.
  const std::string_view expected =
      name_of(name.stem.starts_with("gfx94") ? DType::kF8E4M3Fnuz : DType::kF8E4M3);
  const std::string& chosen = reply.facts["fp8_type"];
  trial.record(ExpectedFact{"fp8_type", std::string(expected)});
  trial.expect(chosen == expected, FailureKind::kWrongChoice,
               fmt::format("chose '{}' for {}, whose FP8 type is {}", chosen, name.text, expected));
}

std::unique_ptr<CaseSpace> cases(const Scope& scope) {
  scope.declaration.require({kOperation});
  const std::vector<std::string> stems = scope.declaration.words("fp8.archs");
  if (stems.empty()) throw Skip("fp8.archs is empty");
  return std::make_unique<ProductSpace>(std::vector<ProductSpace::Axis>{
      {"arch", stems},
      {"suffix", std::vector<std::string>{"none", "one-feature", "both-features"}}});
}

}  // namespace

Property fp8_native_type_property() {
  return {.id = kOperation,
          .summary = "each architecture gets the FP8 type of its matrix units",
          .cases = 12,
          .space = cases,
          .check = check};
}

}  // namespace qc
