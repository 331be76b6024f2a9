#include "suites/common/state.hpp"

#include <algorithm>
#include <array>

namespace qc {
namespace {

constexpr auto kSteps = std::to_array<StateStep>(
    {{0, 0, 0}, {1, 1, 0}, {0, 0, -1}, {1, 1, -1}, {0, 1, -1}, {0, 1, 1}, {0, 0, 1}, {1, 0, 1}});

class LaunchSpace final : public CaseSpace {
 public:
  LaunchSpace(std::unique_ptr<CaseSpace> layers, Words launches)
      : layers_(std::move(layers)), launches_(std::move(launches)) {}

  Params draw() const override { return layers_->draw(); }
  Params draw_towards(const std::string& edge_class) const override {
    if (std::ranges::count(launches_, edge_class) != 0)
      return layers_->draw().set("launch", edge_class);
    return layers_->draw_towards(edge_class);
  }
  std::vector<Params> simpler(const Params& params) const override {
    std::vector<Params> candidates = layers_->simpler(params);
    if (!params.has("launch")) return candidates;
    for (Params& candidate : candidates) candidate.set("launch", params.value("launch"));
    return candidates;
  }
  Words edge_classes() const override {
    Words classes = layers_->edge_classes();
    classes.insert(classes.end(), launches_.begin(), launches_.end());
    return classes;
  }
  Words classify(const Params& params) const override {
    return params.has("launch") ? Words{params.text("launch")} : layers_->classify(params);
  }

 private:
  std::unique_ptr<CaseSpace> layers_;
  Words launches_;
};

}  // namespace

Params second_layer(Params params) {
  return params.set("seed", params.seed() ^ 1);
}

void check_in_turns(Trial& trial, const Params& params,
                    const std::function<void(const StateStep&)>& check) {
  const std::string launch = params.has("launch") ? params.text("launch") : "";
  trial.intercept({.adjust = [&trial, launch](Call& call) {
    if (call.arguments.empty()) return;
    call.watched = true;
    if (launch.empty()) return;
    if (std::ranges::count(trial.declaration().words(call.family + ".launches"), launch) == 0)
      throw Skip("launches does not list " + launch);
    call.set("launch", launch);
  }});
  std::ranges::for_each(kSteps, check);
}

std::unique_ptr<CaseSpace> with_launches(std::unique_ptr<CaseSpace> layers,
                                         const Declaration& declaration,
                                         const std::string& family) {
  return std::make_unique<LaunchSpace>(std::move(layers), declaration.words(family + ".launches"));
}

}  // namespace qc
