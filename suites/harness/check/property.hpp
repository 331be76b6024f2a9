#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "generators/space/case_space.hpp"
#include "suites/harness/check/trial.hpp"

namespace qc {

/// What decides a property's cases, besides the seed.
struct Scope {
  const Declaration& declaration;
  Tier tier = Tier::kQuick;
  /// From --checkpoint.
  std::filesystem::path checkpoint;
  /// From --shapes-from.
  std::filesystem::path shapes_from;
};

/// What a property's cases are made from. A run has one input, and only properties that need it.
enum class Input {
  kGenerated,
  /// These two are Scope::checkpoint.
  kSafetensors,
  kGguf,
  /// Scope::shapes_from.
  kModelConfig,
};

/// The parameters by whose values a report counts cases, in a table of rows and columns, and those
/// of which it gives the largest value that was judged.
struct CoverageAxes {
  std::string rows;
  std::string columns;
  Words sizes;
};

/// One thing that must hold of an implementation, over a space of cases.
struct Property {
  /// "SUITE.NAME". Case files and bug records hold it, so it never changes.
  std::string id;
  std::string summary;
  /// In the quick tier. A run has at least one case for each edge class.
  Index cases = 0;

  /// Throws Skip if the implementation gives the property nothing to check.
  std::function<std::unique_ptr<CaseSpace>(const Scope&)> space;
  /// Throws Failure or Skip. It must depend on the parameters alone.
  std::function<void(const Params&, Trial&)> check;

  /// Properties that check one stage each and take this one's parameters, in the order of the path.
  /// A failure is placed at the first that fails too.
  std::vector<std::string> stages;
  Input input = Input::kGenerated;
  /// Its cases each hold a case of another property.
  bool nests = false;
  /// Its suite's.
  CoverageAxes coverage;
};

/// The properties whose ids share a prefix. Several folders may each register a part of one.
struct Suite {
  std::string id;
  /// One of the parts gives it.
  std::string summary;
  /// Parts are joined in ascending order of this.
  int position = 0;
  std::vector<Property> properties;
  /// The names that its cases' parameters have. A case with one named "property" holds a case of
  /// that property, and has its parameters too.
  Words parameters;
  /// For the properties of this part.
  CoverageAxes coverage;
};

}  // namespace qc
