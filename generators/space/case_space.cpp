#include "generators/space/case_space.hpp"

#include <algorithm>
#include <mutex>

#include <rapidcheck.h>

#include "references/base/input_error.hpp"

namespace qc {
namespace {

/// A class across axes is searched for, and is reported as never hit if this many draws miss it.
/// The rarest come about once in a thousand, so no seed misses them by chance.
constexpr int kDrawsToHitAClass = 30000;
/// A space in which this many draws give no case counts as empty.
constexpr int kDrawsToFindACase = 100000;

Params draw_case(const CaseSpace& space, Index seed, Index index) {
  // RapidCheck keeps the state of a draw in globals.
  static std::mutex drawing;
  const std::scoped_lock lock(drawing);
  const rc::Gen<Params> cases = rc::gen::exec([&] {
    Params drawn = space.at(index);
    return drawn.set("seed", choose_between(0, (Index{1} << 31) - 1));
  });
  const rc::Random random(
      rc::Random::Key{static_cast<std::uint64_t>(seed), static_cast<std::uint64_t>(index), 0, 0});
  return cases(random, rc::kNominalSize).value();
}

}  // namespace

Params CaseSpace::at(Index index) const {
  const std::vector<std::string> classes = edge_classes();
  if (classes.empty()) return draw();
  const std::string& target = classes[index % classes.size()];
  const rc::Gen<Params> any_case = rc::gen::exec([this] { return draw(); });
  Params drawn = draw_towards(target);
  for (int draws = 1; draws < kDrawsToHitAClass; ++draws) {
    if (std::ranges::count(classify(drawn), target) != 0) break;
    drawn = *any_case;
  }
  return drawn;
}

std::vector<std::string> ListedSpace::edge_classes() const {
  std::vector<std::string> classes;
  for (const Entry& entry : entries_) {
    if (!entry.edge_class.empty()) classes.push_back(entry.edge_class);
  }
  return classes;
}

std::vector<std::string> ListedSpace::classify(const Params& params) const {
  for (const Entry& entry : entries_) {
    if (!entry.edge_class.empty() && params.includes(entry.params)) return {entry.edge_class};
  }
  return {};
}

Params generate_case(const CaseSpace& space, Index seed, Index index) {
  Params drawn = draw_case(space, seed, index);
  const Index first = index - index % space.cases_per_seed();
  if (first != index) drawn.set("seed", draw_case(space, seed, first).seed());
  return drawn;
}

Params shrink_case(const CaseSpace& space, const Params& failing,
                   const std::function<bool(const Params&)>& still_fails) {
  const auto simpler = [&](const Params& params) {
    return rc::seq::fromContainer(space.simpler(params));
  };
  return rc::shrinkable::findLocalMin(rc::shrinkable::shrinkRecur(failing, simpler), still_fails)
      .first;
}

Index choose_between(Index lowest, Index highest) {
  return *rc::gen::inRange(lowest, highest + 1);
}

Params first_drawn(const std::function<std::optional<Params>()>& draw) {
  for (int attempt = 0; attempt < kDrawsToFindACase; ++attempt) {
    if (std::optional<Params> drawn = draw()) return *std::move(drawn);
  }
  throw InputError("no case can be drawn that meets all that the implementation declares");
}

std::vector<Index> smaller_sizes(Index size, Index lowest, Index unit) {
  std::vector<Index> sizes;
  const Index least = ceil_div(lowest, unit);
  const Index units = ceil_div(size, unit);
  for (Index step = units - least; step > 0; step /= 2) sizes.push_back((units - step) * unit);
  return sizes;
}

}  // namespace qc
