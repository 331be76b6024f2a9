#include "suites/harness/diagnosis/usual_values.hpp"

#include <algorithm>

#include "references/base/text.hpp"
#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

constexpr Index kDraws = 48;

/// Null if there is none.
std::unique_ptr<CaseSpace> space_of(const Property& property, const Declaration& declaration) try {
  return property.input == Input::kGenerated ? property.space({declaration}) : nullptr;
} catch (const Skip&) {
  return nullptr;
}

std::unique_ptr<CaseSpace> most_similar_space(const Suite& suite, const Params& params,
                                              const Declaration& declaration) {
  std::unique_ptr<CaseSpace> best;
  Index most_shared = 0;
  for (const Property& property : suite.properties) {
    std::unique_ptr<CaseSpace> space = property.nests ? nullptr : space_of(property, declaration);
    if (!space) continue;
    Index shared = 0;
    for (const std::string& name : generate_case(*space, 0, 0).names())
      shared += params.has(name) ? 1 : -1;
    if (shared <= most_shared) continue;
    most_shared = shared;
    best = std::move(space);
  }
  return best;
}

}  // namespace

UsualValues::UsualValues(const Property& property, const Params& params,
                         const Declaration& declaration)
    : space_(property.input == Input::kModelConfig
                 ? most_similar_space(suite_of(property.id), params, declaration)
                 : space_of(property, declaration)) {
  if (!space_) return;
  const Index step = std::max<Index>(std::ssize(space_->edge_classes()) / kDraws, 1);
  for (Index draw = 0; draw < kDraws; ++draw) {
    const Params drawn = generate_case(*space_, 0, draw * step);
    for (const auto& [name, value] : drawn.entries()) drawn_[name].push_back(value);
  }
  for (auto& [name, values] : drawn_) std::ranges::sort(values);
}

std::vector<Params::Value> UsualValues::of(std::string_view name) const {
  std::vector<Params::Value> values;
  if (const auto found = drawn_.find(name); found != drawn_.end())
    std::ranges::unique_copy(found->second, std::back_inserter(values));
  return values;
}

std::vector<Index> UsualValues::integers_of(std::string_view name) const {
  std::vector<Index> integers;
  for (const Params::Value& value : of(name)) {
    if (const Index* integer = std::get_if<Index>(&value)) integers.push_back(*integer);
  }
  return integers;
}

std::vector<Index> UsualValues::upper_half_of(std::string_view name) const {
  std::vector<Index> integers = integers_of(name);
  if (integers.empty()) return integers;
  const std::vector<Params::Value>& all = drawn_.find(name)->second;
  std::erase_if(integers, [&](Index each) { return Params::Value(each) < all[all.size() / 2]; });
  return integers;
}

bool UsualValues::allows(const Params& params) const {
  return dynamic_cast<const ListedSpace*>(space_.get()) == nullptr ||
         !space_->classify(params).empty();
}

bool is_alike(const Failure& nearby, const Failure& first) {
  const auto reasons = [](const Failure& failure) {
    return std::ranges::count_if(split(failure.what(), '\n'), [](std::string_view line) {
      return line.starts_with("not declared: ");
    });
  };
  return nearby.kind == first.kind && nearby.operation == first.operation &&
         reasons(nearby) <= reasons(first);
}

}  // namespace qc
