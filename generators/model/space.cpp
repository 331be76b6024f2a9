#include "generators/model/space.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

/// Dense, in a family that mixes layers.
constexpr Index kFirstLayer = 0;
constexpr Index kFloatLayer = 1;
constexpr Index kNeighbour = 2;

class ModelSpace final : public CaseSpace {
 public:
  explicit ModelSpace(ModelChoices choices) : choices_(std::move(choices)) {
    std::erase_if(choices_.combinations, [&](const ModelCombination& combination) {
      return families_for(combination).empty();
    });
    classes_ = all_classes();
  }

  bool empty() const { return choices_.combinations.empty(); }

  Params draw() const override {
    const ModelCombination& combination =
        choices_.combinations[choose_between(0, std::ssize(choices_.combinations) - 1)];
    ModelCase drawn = case_of(combination, *choose_from(families_for(combination)));
    drawn.scheme = choose_from(combination.schemes);
    drawn.dtype = choose_from(choices_.dtypes);
    drawn.tp = choose_from(choices_.tp);
    if (choices_.runs_modules) {
      drawn.layer = choose_between(kFloatLayer, kNeighbour);
    } else if (one_time_in(2)) {
      drawn.float_layers.push_back(choose_between(kNeighbour + 1, 9));
    } else if (keeps_whole_layers(*combination.exclude) && one_time_in(2)) {
      drawn.float_layers = {kFirstLayer};
    }
    return drawn.fit_sizes().params();
  }

  std::vector<Params> simpler(const Params& params) const override {
    const ModelCase current = ModelCase::from(params);
    std::vector<Params> candidates;
    const auto propose = [&](const auto& change) {
      ModelCase candidate = current;
      change(candidate);
      if (holds(candidate.fit_sizes()) && candidate.params() != params)
        candidates.push_back(candidate.params());
    };
    propose([](ModelCase& c) { c.float_layers.resize(1); });
    propose([](ModelCase& c) {
      c.shape.layers = std::max(c.layer, std::ranges::max(c.float_layers)) + 1;
    });
    propose([&](ModelCase& c) { c.tp = choices_.tp.front(); });
    propose([&](ModelCase& c) { c.dtype = choices_.dtypes.front(); });
    for (const ModelFamily* family = generated_families().data(); family != current.shape.family;
         ++family) {
      propose([&](ModelCase& c) { c.shape.family = family; });
    }
    for (const ModelCombination& combination : choices_.combinations) {
      if (combination.exclude->id != current.exclude) continue;
      propose([&](ModelCase& c) {
        c.scheme = combination.schemes.front();
        c.request = combination.request;
      });
      if (is_of(current, combination)) break;
    }
    return candidates;
  }

  std::vector<std::string> edge_classes() const override { return classes_; }

  std::vector<std::string> classify(const Params& params) const override {
    return classes_of(ModelCase::from(params));
  }

 private:
  std::vector<std::string> all_classes() const {
    std::set<std::string> classes;
    const auto add = [&](const ModelCase& sample) {
      for (std::string& name : classes_of(sample)) classes.insert(std::move(name));
    };
    for (const ModelCombination& combination : choices_.combinations) {
      for (const ModelFamily* family : families_for(combination)) {
        ModelCase sample = case_of(combination, *family);
        for (const Index layer : {kFloatLayer, kNeighbour}) {
          sample.layer = layer;
          add(sample);
        }
        if (choices_.runs_modules || !keeps_whole_layers(*combination.exclude)) continue;
        sample.float_layers = {kFirstLayer};
        add(sample);
      }
    }
    for (const Index tp : choices_.tp) {
      if (tp > 1) classes.insert(fmt::format("TP {}", tp));
    }
    return {classes.begin(), classes.end()};
  }

  /// The parts of a model that engines build with code of their own.
  void add_special_parts(std::vector<std::string>& classes, const ModelCase& model_case) const {
    const ModelFamily& family = *model_case.shape.family;
    const std::string& shape = model_case.exclude;
    if (!choices_.runs_modules) {
      // Each method has its own reader of the list.
      const std::string list = encoder_of(model_case.scheme.layout).quant_method + "/" + shape;
      if (family.has_vision) classes.push_back(list + " with a vision tower");
      if (family.attention != Attention::kLatent) return;
      classes.push_back(model_case.is_float_layer(kFirstLayer)
                            ? "a float dense layer before a shared expert"
                            : list + " with latent attention and a shared expert");
    } else if (!choices_.needs_experts && family.has_vision &&
               model_case.scheme.weights.block_rows == 0 && is_plain(exclude_shape(shape)) &&
               !model_case.is_float_layer(model_case.layer)) {
      classes.emplace_back("one scale for a stored qkv");
    }
  }

  std::vector<std::string> classes_of(const ModelCase& model_case) const {
    const std::string& layout = model_case.scheme.layout;
    const auto& [method, platform, backend] = model_case.request;
    std::vector<std::string> classes{std::string(model_case.shape.family->id)};
    if (model_case.tp > 1) classes.push_back(fmt::format("TP {}", model_case.tp));
    if (!platform.empty()) classes.push_back(fmt::format("{} on {}", method, platform));
    if (method.empty()) add_special_parts(classes, model_case);
    if (choices_.runs_modules && !model_case.is_float_layer(model_case.layer)) {
      classes.push_back(layout + "/neighbour");
    } else {
      classes.push_back(fmt::format("{}/{}{}{}",
                                    choices_.every_pair ? layout : encoder_of(layout).quant_method,
                                    model_case.exclude, method.empty() ? "" : "/", method));
    }
    return classes;
  }

  ModelCase case_of(const ModelCombination& combination, const ModelFamily& family) const {
    return {.scheme = combination.schemes.front(),
            .exclude = std::string(combination.exclude->id),
            .shape = {&family, choices_.runs_modules ? kNeighbour + 1 : kNearMissLayers},
            .float_layers = {kFloatLayer},
            .request = combination.request};
  }

  std::vector<const ModelFamily*> families_for(const ModelCombination& combination) const {
    std::vector<const ModelFamily*> families;
    for (const ModelFamily& family : generated_families()) {
      if (combination.exclude->fits(combination.schemes.front().layout, family) &&
          std::ranges::count(choices_.families, family.id) != 0 &&
          (family.has_experts() || !choices_.needs_experts)) {
        families.push_back(&family);
      }
    }
    return families;
  }

  static bool is_of(const ModelCase& model_case, const ModelCombination& combination) {
    return combination.exclude->id == model_case.exclude &&
           combination.request == model_case.request &&
           std::ranges::count(combination.schemes, model_case.scheme) != 0;
  }

  bool holds(const ModelCase& model_case) const {
    return std::ranges::any_of(choices_.combinations, [&](const ModelCombination& combination) {
      return is_of(model_case, combination) &&
             std::ranges::count(families_for(combination), model_case.shape.family) != 0;
    });
  }

  ModelChoices choices_;
  std::vector<std::string> classes_;
};

}  // namespace

std::unique_ptr<CaseSpace> model_cases(ModelChoices choices) {
  auto space = std::make_unique<ModelSpace>(std::move(choices));
  return space->empty() ? nullptr : std::move(space);
}

}  // namespace qc
