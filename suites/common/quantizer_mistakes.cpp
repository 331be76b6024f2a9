#include "suites/common/quantizer_mistakes.hpp"

#include <cmath>

#include <fmt/core.h>

#include "suites/common/fp8_support.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"

namespace qc {
namespace {

using enum MistakeKind;
using Finish = std::function<Estimates(const NormReference&, Estimates normed)>;

/// `suffix` is that of the norm's inputs: "" or "2". `finish` gives the output that is judged.
void consider_norm(Diagnoser& diagnoser, const Producer& producer, const std::string& suffix,
                   const Finish& finish) {
  const TensorMap& inputs = producer.inputs();
  if (!inputs.contains("weight" + suffix)) return;
  const NormReference reference = producer.norm_reference();
  const Tensor& weight = inputs.at("weight" + suffix);
  const double epsilon = suffix.empty() ? kEpsilon : kEpsilon2;
  std::vector<Tensor> terms{inputs.at("input" + suffix)};
  const Estimates without_residual = reference.sum(terms);
  const bool has_residual = suffix.empty() && inputs.contains("residual");
  if (has_residual) terms.push_back(inputs.at("residual"));
  const Estimates sum = reference.sum(terms);

  const auto consider = [&](const std::string& words, const Estimates& normed) {
    diagnoser.consider({kActivation, words}, [&] { return finish(reference, normed); });
  };
  if (has_residual) {
    Estimates normed = reference.rms_norm(without_residual, weight, epsilon);
    consider("the residual is not added", normed);
    for (Index i = 0; Estimate& cell : normed.cells()) {
      cell = cell + Estimate{terms.back().at(i++)};
      cell.add_error(kUnitRoundoff * std::abs(cell.value));
    }
    consider("the residual is added after the norm, not before", normed);
  }
  for (const double other : {0.0, kEpsilon, kEpsilon2})
    consider(fmt::format("the norm's epsilon is {}, not {}", other, epsilon),
             reference.rms_norm(sum, weight, other));
  const auto with_weight = [&](double times, double plus) {
    return reference.rms_norm(
        sum,
        Tensor::generate(DType::kF32, weight.shape(),
                         [&](Index i) { return times * weight.at(i) + plus; }),
        epsilon);
  };
  consider("the norm's weight is not applied", with_weight(0, 1));
  consider("1 is added to the norm's weight, as in Gemma", with_weight(1, 1));
}

/// Whether the values that share a scale with each group are all zero.
Grid<char> empty_groups(const Estimates& values, Index group_size) {
  Grid<char> empty(values.rows(), ceil_div(values.cols(), group_size), 1);
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index col = 0; col < values.cols(); ++col) {
      if (values(row, col).value != 0) empty(row, col / group_size) = 0;
    }
  }
  return empty;
}

/// `width` is the number of values to each column of the output.
void consider_empty_groups(Diagnoser& diagnoser, const Quantizer& quantizer,
                           const Estimates& values, Index width) {
  const Grid<char> empty = empty_groups(values, quantizer.group_size);
  diagnoser.consider_cells(
      {kOverflow, "a group of zeros is divided by its own maximum: only such groups are wrong"},
      [&](Index row, Index col) { return empty(row, col * width / quantizer.group_size) != 0; });
}

}  // namespace

std::vector<std::pair<Cause, Quantizer>> mistaken_quantizers(const Quantizer& right) {
  std::vector<std::pair<Cause, Quantizer>> mistakes;
  const auto with_rule = [&](ScaleRule rule, const std::string& words) {
    if (rule == right.rule || right.rule == ScaleRule::kStatic) return;
    mistakes.emplace_back(Cause{kScaleEncoding, words}, right).second.rule = rule;
  };
  const auto with_max = [&](double max, const std::string& advice) {
    if (max == right.max) return;
    mistakes
        .emplace_back(
            Cause{kScaleEncoding, fmt::format("codes end at {}, not {}{}", max, right.max, advice)},
            right)
        .second.max = max;
  };
  if (right.max == kE2m1fn.max()) {
    for (const auto& [name, rule] : kMxRules)
      with_rule(rule, fmt::format("scales follow the rule '{}'; declare fp8.mx_scale_rule", name));
    return mistakes;
  }
  for (const double max : {240, 224})
    with_max(max, right.element.max() == kE4m3fnuz.max() ? "; declare fp8.fnuz_max"
                                                         : ", as if they were e4m3fnuz");
  with_max(kE4m3fn.max(), ", as if they were e4m3fn");
  with_rule(ScaleRule::kAmax, "scales are not rounded up to a power of two");
  with_rule(ScaleRule::kPowerOfTwo,
            "scales are rounded up to a power of two, though that was not asked for");
  with_rule(ScaleRule::kMxFloor,
            "scales are powers of two by the MX rule, which lets the largest values clip");
  return mistakes;
}

Hypotheses plain_output_hypotheses(const Producer& producer, const std::string& name) {
  return [&](Diagnoser& diagnoser) {
    if (!name.starts_with("normed")) return;
    consider_norm(diagnoser, producer, name.ends_with('2') ? "2" : "",
                  [](const NormReference& reference, Estimates normed) {
                    return reference.stored(std::move(normed));
                  });
  };
}

Hypotheses scale_hypotheses(const Quantizer& quantizer, const Estimates& values,
                            const Producer* producer) {
  return [&, producer](Diagnoser& diagnoser) {
    consider_empty_groups(diagnoser, quantizer, values, quantizer.group_size);
    for (const auto& mistake : mistaken_quantizers(quantizer))
      diagnoser.consider(mistake.first, [&] { return mistake.second.scales(values); });
    diagnoser.consider({kScaleEncoding, "each scale is stored as its reciprocal"}, [&] {
      Estimates scales = diagnoser.expected();
      for (Estimate& scale : scales.cells()) {
        const double error = 2 * scale.bound() / scale.value / scale.value;
        scale = {1 / scale.value, error, error * error};
      }
      return scales;
    });
    if (producer == nullptr) return;
    consider_norm(diagnoser, *producer, "", [&](const NormReference& reference, Estimates normed) {
      return quantizer.scales(reference.handed_on(std::move(normed)));
    });
  };
}

Hypotheses code_hypotheses(const Quantizer& quantizer, const Estimates& values,
                           const Grid<double>& scales, const Producer* producer) {
  return [&, producer](Diagnoser& diagnoser) {
    consider_empty_groups(diagnoser, quantizer, values, 1);
    diagnoser.consider({kScaleEncoding, "ties are rounded away from zero, not to even"},
                       [&] { return quantizer.codes(scaled(values, 1 + kUnitRoundoff), scales); });
    if (producer == nullptr) return;
    consider_norm(diagnoser, *producer, "", [&](const NormReference& reference, Estimates normed) {
      return quantizer.codes(reference.handed_on(std::move(normed)), scales);
    });
  };
}

}  // namespace qc
