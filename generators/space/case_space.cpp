// The one file that includes RapidCheck, which is slow to compile.

#include "generators/space/case_space.hpp"

#include <algorithm>
#include <mutex>

#include <rapidcheck.h>

#include "generators/space/listed_space.hpp"
#include "references/base/input_error.hpp"

namespace qc {
namespace {

/// A class that this many draws miss is reported as never hit. The rarest come about once in a
/// thousand, so no seed misses them by chance.
constexpr int kDrawsToHitAClass = 30000;
/// A space in which this many draws give no case counts as empty.
constexpr int kDrawsToFindACase = 100000;

}  // namespace

Params generate_case(const CaseSpace& space, Index seed, Index index) {
  // RapidCheck keeps the state of a draw in globals.
  static std::mutex drawing;
  const std::scoped_lock lock(drawing);
  const auto* listed = dynamic_cast<const ListedSpace*>(&space);
  const rc::Gen<Params> cases = rc::gen::exec([&] {
    Params drawn = listed == nullptr ? space.draw() : listed->at(index);
    return drawn.set("seed", choose_between(0, (Index{1} << 31) - 1));
  });
  const std::vector<std::string> classes = space.edge_classes();
  const auto on_target = [&](const Params& params) {
    return classes.empty() ||
           std::ranges::count(space.classify(params), classes[index % classes.size()]) != 0;
  };

  rc::Random random(
      rc::Random::Key{static_cast<std::uint64_t>(seed), static_cast<std::uint64_t>(index), 0, 0});
  Params params;
  for (int draw = 0; draw < kDrawsToHitAClass; ++draw) {
    params = cases(random.split(), rc::kNominalSize).value();
    if (on_target(params)) break;
  }
  return params;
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
