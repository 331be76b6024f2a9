#pragma once

#include <functional>
#include <string>
#include <vector>

#include "generators/cases/linear/support.hpp"
#include "generators/space/case_space.hpp"
#include "generators/space/sizes.hpp"

namespace qc {

/// What each axis of a dense case may be. An empty list leaves its axis open.
struct LinearChoices {
  std::vector<Scheme> schemes;
  std::vector<DType> dtypes;
  std::vector<LinearModule> modules;
  std::vector<Index> tp;
  std::vector<bool> bias;
  std::vector<LinearData> data;
  std::vector<LinearExponents> exponents;
  std::vector<bool> sweep;
  std::vector<bool> sequence;
  std::vector<Index> m;
  std::vector<WantedSize> n;
  std::vector<WantedSize> k;
};

/// Dense cases, drawn axis by axis. An edge class narrows some axes, so it is aimed at directly.
class LinearSpace final : public CaseSpace {
 public:
  using Filter = std::function<bool(const LinearCase&)>;

  /// Every axis that `choices` leaves open is as wide as the support and the tier allow.
  LinearSpace(
      LinearSupport support, Tier tier, const LinearChoices& choices,
      Filter wanted = [](const LinearCase&) { return true; });

  const LinearChoices& choices() const { return choices_; }
  /// Does nothing if the name is taken, or if no case of the space is in the class.
  void add_edge(const std::string& name, const LinearChoices& narrowed, const Filter& holds = {});
  /// A class for each name that `names_of` gives some scheme, narrowed further by `besides`.
  void add_scheme_edges(const std::function<std::vector<std::string>(const Scheme&)>& names_of,
                        LinearChoices besides = {});

  Params draw() const override;
  Params draw_towards(const std::string& edge_class) const override;
  std::vector<Params> simpler(const Params& params) const override;
  std::vector<std::string> edge_classes() const override;
  std::vector<std::string> classify(const Params& params) const override;

 private:
  struct Edge {
    std::string id;
    LinearChoices narrowed;
    Filter holds;
  };
  /// Picks a number below its argument.
  using Pick = std::function<Index(Index)>;

  std::optional<LinearCase> try_to_draw(const Edge& edge, const Pick& pick) const;
  Params draw_in(const Edge& edge) const;
  bool contains(const LinearCase& layer) const;
  bool is_in(const Edge& edge, const LinearCase& layer) const;

  LinearSupport support_;
  LinearChoices choices_;
  Filter wanted_;
  std::vector<Edge> edges_;
};

}  // namespace qc
