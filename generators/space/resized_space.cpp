#include "generators/space/resized_space.hpp"

#include <algorithm>
#include <utility>

namespace qc {
namespace {

constexpr Index kBaseCases = 64;

void keep_if_any(std::vector<Params>& cases, const ResizedSpace::Filter& wanted) {
  if (std::ranges::any_of(cases, wanted)) std::erase_if(cases, std::not_fn(wanted));
}

}  // namespace

ResizedSpace::ResizedSpace(const CaseSpace& base, const Resizing& resizing, Filter fits)
    : resizing_(resizing), fits_(std::move(fits)) {
  std::vector<Params> small(kBaseCases);
  for (Index index = 0; Params& params : small) params = generate_case(base, 0, index++);
  keep_if_any(small, [&](const Params& params) { return params.includes(resizing.preferred); });
  for (const Resizing::Target& target : resizing.targets) {
    std::vector<Params>& cases = cases_.emplace_back();
    for (const Params& changes : target.changes) {
      // Changes that have a seed are a whole case, which must gain no optional field of another.
      for (const Params& params : small)
        cases.push_back(changes.has("seed") ? changes : Params(params).set_all(changes));
    }
    keep_if_any(cases, fits_);
  }
}

Params ResizedSpace::draw() const {
  const std::vector<Params>& cases = cases_[choose_between(0, std::ssize(cases_) - 1)];
  return choose_from(cases);
}

// A large case takes as long as shrinking may, so the cheap ones come first: those with every size
// at its least, and then with every size but one.
std::vector<Params> ResizedSpace::simpler(const Params& params) const {
  std::vector<Params> candidates;
  const auto consider = [&](const std::string& spared) {
    Params candidate = params;
    for (const auto& [name, least] : resizing_.least.entries()) {
      if (name != spared) candidate.set(name, std::min(least, params.value(name)));
    }
    if (candidate != params && fits_(candidate) && std::ranges::count(candidates, candidate) == 0)
      candidates.push_back(std::move(candidate));
  };
  consider("");
  for (const auto& [name, least] : resizing_.least.entries()) consider(name);
  return candidates;
}

std::vector<std::string> ResizedSpace::edge_classes() const {
  std::vector<std::string> names(resizing_.targets.size());
  std::ranges::transform(resizing_.targets, names.begin(), &Resizing::Target::name);
  return names;
}

std::vector<std::string> ResizedSpace::classify(const Params& params) const {
  std::vector<std::string> names;
  for (const auto& [name, changes] : resizing_.targets) {
    if (std::ranges::any_of(changes, [&](const Params& part) { return params.includes(part); }))
      names.push_back(name);
  }
  return names;
}

}  // namespace qc
