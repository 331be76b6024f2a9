#include "suites/common/far_rows.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

constexpr Index kSignedLimit = Index{1} << 31;
constexpr Index kUnsignedLimit = Index{1} << 32;
/// With fewer, the stride itself might not fit 32 bits, which real tensors' strides do.
constexpr Index kLeastRows = 4;
/// Rows stay aligned, since an implementation need not take odd strides too.
constexpr Index kStrideMultiple = 256;
/// A site that this many of its property's cases miss is reported as a skip.
constexpr int kDrawsToReachASite = 200;

/// The last row begins beyond both 2^31 elements and 2^32 bytes.
void spread_rows(StridedLayout& layout) {
  const Index limit = std::max(kSignedLimit, kUnsignedLimit / size_of(layout.dtype));
  if (layout.strides.empty()) layout.strides = row_major_strides(layout.shape);
  layout.strides[0] =
      ceil_div(ceil_div(limit, layout.shape[0] - 1), kStrideMultiple) * kStrideMultiple;
}

void check(const Params& params, Trial& trial) {
  const std::string& name = params.text("far_tensor");
  const Property& inner = property_named(params.text("property"));
  if (inner.id.starts_with("large.")) throw InputError("such a case cannot hold another");
  // Shared, since the trial keeps the function for longer than this runs.
  const auto crossed = std::make_shared<bool>(false);
  const auto spread = [=](Call& call) {
    for (Call::Argument& argument : call.arguments) {
      const Shape& shape = argument.layout.shape;
      if (argument.name != name || shape.empty() || shape[0] < kLeastRows) continue;
      spread_rows(argument.layout);
      *crossed = true;
    }
  };
  trial.intercept({.adjust = spread});
  inner.check(params, trial);
  if (!*crossed) throw Skip(fmt::format("no call had {} with {} rows", name, kLeastRows));
}

/// Each tensor of each property is an edge class. A case shrinks as that property's do.
class FarRowsSpace final : public CaseSpace {
 public:
  /// Leaves out a property that the implementation gives nothing to check.
  void add(const FarRowsSite& site, const std::string& tensor, const Declaration& declaration) {
    try {
      targets_.emplace(class_of(site.property, tensor),
                       Target{site, tensor, property_named(site.property).space({declaration})});
    } catch (const Skip&) {
      return;
    }
  }

  Params draw() const override {
    const Target& target = targets_.at(choose_from(edge_classes()));
    Params params = target.space->draw();
    for (int draw = 1; draw < kDrawsToReachASite && !target.fits(params); ++draw)
      params = target.space->draw();
    return target.labelled(params);
  }

  std::vector<Params> simpler(const Params& params) const override {
    const Target& target = targets_.at(classify(params).front());
    std::vector<Params> candidates;
    for (const Params& candidate : target.space->simpler(params)) {
      if (target.fits(candidate)) candidates.push_back(target.labelled(candidate));
    }
    return candidates;
  }

  std::vector<std::string> edge_classes() const override {
    std::vector<std::string> classes(targets_.size());
    std::ranges::transform(targets_, classes.begin(), &Targets::value_type::first);
    return classes;
  }

  std::vector<std::string> classify(const Params& params) const override {
    return {class_of(params.text("property"), params.text("far_tensor"))};
  }

 private:
  struct Target {
    FarRowsSite site;
    std::string tensor;
    std::unique_ptr<CaseSpace> space;

    bool fits(const Params& params) const {
      return params.integer(site.rows) >= kLeastRows && site.present(params);
    }
    Params labelled(Params params) const {
      return params.set("property", site.property).set("far_tensor", tensor);
    }
  };
  using Targets = std::map<std::string, Target>;

  static std::string class_of(const std::string& property, const std::string& tensor) {
    return fmt::format("{} of {}", tensor, property);
  }

  Targets targets_;
};

std::unique_ptr<CaseSpace> cases(const std::string& key, const std::vector<FarRowsSite>& sites,
                                 const Scope& scope) {
  if (scope.tier < Tier::kComprehensive)
    throw Skip("it runs only in the comprehensive and full tiers");
  auto space = std::make_unique<FarRowsSpace>();
  for (const std::string& tensor : scope.declaration.words(key)) {
    for (const FarRowsSite& site : sites) {
      if (std::ranges::count(site.tensors, tensor) != 0)
        space->add(site, tensor, scope.declaration);
    }
  }
  if (space->edge_classes().empty())
    throw Skip(fmt::format("{} names no tensor of an operation that is offered", key));
  return space;
}

}  // namespace

Property far_rows_property(const std::string& family, const std::vector<FarRowsSite>& sites) {
  return {.id = "large." + family,
          .summary = fmt::format(
              "the {} operations, with offsets into one tensor that need 64 bits", family),
          .cases = 1,
          .space = [=](const Scope& scope) { return cases(family + ".far_rows", sites, scope); },
          .check = check};
}

}  // namespace qc
