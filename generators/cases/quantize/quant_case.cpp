#include "generators/cases/quantize/quant_case.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "generators/space/random.hpp"

namespace qc {
namespace {

constexpr double kOutlierFactor = 64;
/// Brings the largest codes to about 1.
constexpr double kCodeUnit = 0x1p-8;

/// Ties and maxima survive the norm only if each group is scaled as a whole.
bool aims_at_codes(const QuantCase& c) {
  return c.data == QuantData::kMaxima || c.data == QuantData::kTies ||
         c.data == QuantData::kInexactTies;
}

/// From 2^-4 to 2^4 within a row. Rows lie up to 2^8 below one another.
Grid<double> group_magnitudes(const QuantCase& c, Index width, Random random) {
  Grid<double> magnitudes(c.rows, ceil_div(width, c.group_size));
  for (Index row = 0; row < c.rows; ++row) {
    const Index row_exponent = -4 * random.below(3);
    for (Index group = 0; group < magnitudes.cols(); ++group) {
      const double power = power_of_two(static_cast<int>(row_exponent + random.below(8) - 4));
      double magnitude = power * (aims_at_codes(c) ? 1 : random.uniform(1, 2));
      // Three more bits, which even bfloat16 can add to the five of a tie.
      if (c.data == QuantData::kInexactTies) magnitude *= random.below(2) == 0 ? 1.25 : 1.75;
      const bool zero =
          c.data == QuantData::kZeroGroups && row + group > 0 && (row == 1 || random.below(3) == 0);
      magnitudes(row, group) = zero ? 0 : magnitude;
    }
  }
  return magnitudes;
}

double draw_value(const QuantCase& c, bool first_of_group, Random& random) {
  const Minifloat& element = minifloat_of(c.fp8_type);
  const double sign = random.below(2) == 0 ? 1 : -1;
  if (!aims_at_codes(c)) {
    const bool outlier = c.data == QuantData::kOutliers && random.below(c.group_size) == 0;
    return random.normal() * (outlier ? kOutlierFactor : 1);
  }
  const double top = element.max() * kCodeUnit;
  if (first_of_group) return sign * top;
  if (c.data == QuantData::kMaxima) {
    return sign * top * (1 - random.uniform(0, random.below(2) == 0 ? 1 : 0x1p-6));
  }
  const auto code = static_cast<std::uint32_t>(random.below(element.encode(element.max())));
  return sign * kCodeUnit * (element.decode(code) + element.decode(code + 1)) / 2;
}

/// `shape` holds one or more [rows, width] terms of a sum. Terms with the same `sum` label share
/// their groups' magnitudes.
Tensor make_terms(const QuantCase& c, DType dtype, const Shape& shape, Index width,
                  std::string_view sum, std::string_view label) {
  const Grid<double> magnitudes = group_magnitudes(c, width, Random(c.seed).fork(sum));
  const Random aligned_terms = Random(c.seed).fork(sum, 1);
  Random random = Random(c.seed).fork(label, 2);
  return Tensor::generate(dtype, shape, [&](Index position) {
    const Index row = position / width % c.rows;
    const Index col = position % width;
    const bool starts_term = row == 0 && col == 0;
    if (starts_term && aims_at_codes(c)) random = aligned_terms;
    double value = draw_value(c, col % c.group_size == 0, random);
    // One element never cancels, so that even a case of one element has something to show.
    if (starts_term) value = std::max(std::abs(value), 0.5);
    return value * magnitudes(row, col / c.group_size);
  });
}

Tensor make_weight(const QuantCase& c, Index width, std::string_view label) {
  Random random = Random(c.seed).fork(label);
  double magnitude = 0;
  return Tensor::generate(c.dtype, {width}, [&](Index col) {
    if (col % c.group_size == 0 || !aims_at_codes(c)) magnitude = random.uniform(0.25, 3);
    return random.below(4) == 0 ? -magnitude : magnitude;
  });
}

}  // namespace

DType fp8_type_named(std::string_view name) {
  const std::optional<DType> dtype = dtype_named(name);
  if (dtype && (*dtype == DType::kF8E4M3 || *dtype == DType::kF8E4M3Fnuz)) return *dtype;
  throw InputError(fmt::format("there is no FP8 type '{}'; there are: {}, {}", name,
                               name_of(DType::kF8E4M3), name_of(DType::kF8E4M3Fnuz)));
}

Index width_of(const Params& params, Index group_size) {
  const Index tail = params.integer("tail");
  if (tail < 0 || tail >= group_size)
    throw InputError(fmt::format("tail is {}, and a group has {} elements", tail, group_size));
  return params.size("groups") * group_size - (tail == 0 ? 0 : group_size - tail);
}

QuantCase QuantCase::from(const Params& params) {
  QuantCase c{kQuantOperationNames.parse(params.text("operation")),
              params.dtype(),
              fp8_type_named(params.text("fp8_type")),
              kScaleRuleNames.parse(params.text("scale_rule")),
              kQuantDataNames.parse(params.text("data")),
              kInputStridesNames.parse(params.text("strides")),
              params.size("group_size"),
              params.size("rows"),
              params.seed()};
  c.width = width_of(params, c.group_size);
  if (c.operation == QuantOperation::kFlatten) {
    c.heads = params.size("heads");
    c.width *= c.heads;
    return c;
  }
  c.residual = params.flag("residual");
  c.normed = params.flag("normed");
  c.width2 = params.integer("width2");
  if (c.operation == QuantOperation::kReduceRms) {
    c.splits = params.size("splits");
    c.width3 = params.integer("width3");
    if (params.flag("float32_input")) c.input_dtype = DType::kF32;
  }
  if (c.width2 < 0 || c.width3 < 0 || (c.width3 > 0 && c.splits == 1))
    throw InputError("no such case can exist: " + to_string(params));
  return c;
}

TensorMap make_inputs(const QuantCase& quant_case) {
  const QuantCase& c = quant_case;
  if (c.operation == QuantOperation::kFlatten) {
    const Shape shape{c.rows, c.heads, c.width / c.heads};
    return {{"input", make_terms(c, c.dtype, shape, c.width, "input", "input")}};
  }
  TensorMap inputs;
  const auto add_split = [&](const char* name, Index width) {
    const Shape shape = c.splits == 1 ? Shape{c.rows, width} : Shape{c.splits, c.rows, width};
    inputs[name] = make_terms(c, c.input_dtype, shape, width, name, name);
  };
  add_split("input", c.width);
  inputs["weight"] = make_weight(c, c.width, "weight");
  if (c.residual)
    inputs["residual"] = make_terms(c, c.dtype, {c.rows, c.width}, c.width, "input", "residual");
  if (c.width2 > 0) {
    add_split("input2", c.width2);
    inputs["weight2"] = make_weight(c, c.width2, "weight2");
  }
  if (c.width3 > 0) add_split("input3", c.width3);
  return inputs;
}

Shape strides_for(InputStrides kind, const Shape& shape) {
  if (kind == InputStrides::kRowMajor || shape.size() < 2) return {};
  const bool spaced = kind == InputStrides::kSpaced;
  Shape strides(shape.size());
  Index next = spaced ? 3 : 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t axis = spaced ? shape.size() - 1 - i : i;
    strides[axis] = next;
    next = next * shape[axis] + (spaced ? 2 : 0);
  }
  return strides;
}

}  // namespace qc
