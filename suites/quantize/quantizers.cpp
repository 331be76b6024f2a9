// The quantizers whose format is data. Scales are held to the reference, and codes to those scales.

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include <fmt/core.h>

#include "generators/cases/quantize/quant_case.hpp"
#include "generators/cases/quantize/quantizer_data.hpp"
#include "generators/cases/quantize/quantizer_space.hpp"
#include "generators/space/product_space.hpp"
#include "generators/space/random.hpp"
#include "references/ops/activation.hpp"
#include "references/ops/norm.hpp"
#include "references/quant/outcomes.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"
#include "suites/quantize/conventions.hpp"
#include "suites/quantize/properties.hpp"
#include "suites/quantize/stored_forms.hpp"

namespace qc {
namespace {

bool has_feature(const Declaration& declaration, const std::string& operation, const char* name) {
  return std::ranges::count(declaration.words(operation + ".features"), name) != 0;
}

DType type_of_codes(const QuantizerCase& c) {
  const Quantization format = c.quantization();
  if (format.element == Element::kE4m3) return DType::kF8E4M3;
  if (format.element == Element::kE4m3Fnuz) return DType::kF8E4M3Fnuz;
  return format.element == Element::kInteger && !c.weights() ? DType::kI8 : DType::kU8;
}

/// One case: the call, and what it should have made of its inputs.
class QuantizerCheck {
 public:
  QuantizerCheck(const Params& params, Trial& trial)
      : trial_(trial),
        case_(QuantizerCase::from(params)),
        operation_(kQuantizerNames(case_.operation)),
        format_(case_.quantization()),
        blocks_(format_.blocks_in(case_.m)),
        groups_(format_.groups_in(case_.n)) {
    trial.declaration().require({operation_});
    inputs_ = make_inputs(case_);
    compute_values();
    if (format_.is_static) stored_ = calibrate(case_, values_);
  }

  void run() {
    const TensorMap outputs = trial_.invoke(make_call()).outputs;
    conventions_ = conventions_of(operation_, trial_.declaration(), trial_.facts());
    const QuantizerReference reference(rules_for(case_, conventions_), values_);
    const auto expect = [&](const Grid<double>& actual, const Labels& labels, const Result& of) {
      trial_.expect_within(actual, of(reference), labels,
                           [&](Diagnoser& diagnoser) { consider_conventions(diagnoser, of); });
    };
    if (case_.residual) trial_.expect_within(outputs.at("sum").to_grid(), sum_, {"sum"});

    double global = two_level() ? stored_.scale : 1;
    if (outputs.contains("global_scale")) {
      expect(outputs.at("global_scale").to_grid(), {"global_scale"},
             &QuantizerReference::global_scale);
      global = outputs.at("global_scale").at(0);
    }
    Grid<double> scales(1, 1, stored_.scale);
    if (outputs.contains("scales")) {
      scales = read_scales(outputs.at("scales"));
      expect(scales, {"scales", "row", "group"},
             [&](const QuantizerReference& of) { return of.scales(scales, global); });
    }
    Grid<double> zero_points(1, 1, stored_.zero_point);
    if (outputs.contains("zero_points")) {
      zero_points = outputs.at("zero_points").to_grid();
      // Zero points that are all 0 may well be right, and do not make the case weak.
      const Estimates expected = reference.zero_points(scales);
      if (const Comparison comparison(zero_points, expected);
          !comparison.passed() || !comparison.zeros_would_pass()) {
        expect(zero_points, {"zero_points", "row", "group"},
               [&](const QuantizerReference& of) { return of.zero_points(scales); });
      }
    }
    const Result codes = [&](const QuantizerReference& of) {
      return of.codes(scales, zero_points, global);
    };
    const Estimates expected = codes(reference);
    if (trial_.is_tolerant() && !format_.symmetric && !format_.is_static) {
      expect_scales_of_constants(
          scales, reference.codes({scales.rows(), scales.cols()}, zero_points, global));
    } else {
      expect_no_lost_constant(expected);
    }
    trial_.expect_within(read_codes(outputs.at("codes"), format_, case_.packing), expected,
                         {"codes"}, [&](Diagnoser& diagnoser) {
                           consider_conventions(diagnoser, codes);
                           consider_casts(diagnoser, scales, zero_points);
                         });
  }

 private:
  using Result = std::function<Estimates(const QuantizerReference&)>;

  bool two_level() const { return format_.scale == ScaleType::kE4m3; }
  bool tiled() const { return case_.scale_form > ScaleForm::kColumnMajor; }

  void compute_values() {
    const Numerics numerics = trial_.declaration().numerics("quantize");
    const NormReference norm(case_.dtype, numerics);
    std::vector<Tensor> terms{inputs_.at("input")};
    if (case_.residual) terms.push_back(inputs_.at("residual"));
    values_ = norm.sum(terms);
    if (case_.residual) sum_ = norm.stored(values_);

    if (case_.operation == QuantizerKind::kRmsNorm) {
      values_ = norm.handed_on(norm.rms_norm(values_, inputs_.at("weight"), kEpsilon));
    } else if (case_.operation == QuantizerKind::kSiluMul) {
      Estimates product(case_.m, case_.n);
      for (Index row = 0; row < case_.m; ++row) {
        for (Index col = 0; col < case_.n; ++col) {
          product(row, col) =
              activated({}, values_(row, col), values_(row, case_.n + col), case_.dtype, numerics);
        }
      }
      values_ = norm.handed_on(std::move(product));
    }
  }

  Call make_call() const {
    Call call(operation_);
    call.set("format", case_.format)
        .set("bits", format_.bits)
        .set("group_size", format_.group_size)
        .set("block_rows", format_.block_rows)
        .set("symmetric", format_.symmetric)
        .set("packing", kPackingNames(case_.packing))
        .set("scale_form", kScaleFormNames(case_.scale_form));
    if (inputs_.contains("weight")) call.set("epsilon", kEpsilon);
    for (const auto& [name, tensor] : inputs_) call.input(name, tensor);
    if (case_.residual) call.output("sum", case_.dtype, {case_.m, case_.n});
    const Index bytes = case_.packing == Packing::kNone ? case_.n : case_.n * format_.bits / 8;
    call.output("codes", type_of_codes(case_), {case_.m, bytes});

    if (format_.is_static) {
      const auto give = [&](const char* name, DType dtype, double value) {
        call.input(name, Tensor::generate(dtype, {1}, [=](Index /*position*/) { return value; }));
      };
      give("input_scale", DType::kF32, stored_.scale);
      if (!format_.symmetric) give("input_zero_point", DType::kI32, stored_.zero_point);
      if (!two_level()) return call;
    } else if (two_level()) {
      call.output("global_scale", DType::kF32, {1});
    }
    const DType byte_type = two_level() && !tiled() ? DType::kF8E4M3 : DType::kU8;
    call.output("scales", has_byte_scales(format_) ? byte_type : DType::kF32,
                stored_shape(case_.scale_form, blocks_, groups_),
                case_.scale_form == ScaleForm::kColumnMajor ? Shape{1, blocks_} : Shape{});
    if (!format_.symmetric)
      call.output("zero_points", case_.weights() ? DType::kU8 : DType::kI32, {blocks_, groups_});
    return call;
  }

  /// The reference marks with infinity a value that no code gives back.
  void expect_no_lost_constant(const Estimates& codes) const {
    const auto lost = std::ranges::find(codes.cells(), HUGE_VAL, &Estimate::value);
    if (lost == codes.cells().end()) return;
    const Index position = lost - codes.cells().begin();
    trial_.expect(false, FailureKind::kWrongValues,
                  fmt::format("row {} holds the constant {:g}, which is lost: its scale is 0",
                              position / codes.cols(), values_.cells()[position].value));
  }

  /// The same for an exported test, whose bounds cannot follow the scales that it is given. `codes`
  /// are those for scales of 0.
  void expect_scales_of_constants(const Grid<double>& scales, const Estimates& codes) const {
    Estimates expected(scales.rows(), scales.cols(),
                       as_estimate({-kFloat32.max(), kFloat32.max()}));
    bool any = false;
    for (Index i = 0; i < std::ssize(codes.cells()); ++i) {
      if (codes.cells()[i].value != HUGE_VAL) continue;
      const double size = std::abs(values_.cells()[i].value);
      const Index row = scales.rows() == 1 ? 0 : i / case_.n;
      expected(row, format_.group_size == 0 ? 0 : i % case_.n / format_.group_size) =
          as_estimate({std::ldexp(size, -30), std::ldexp(std::max(size, 1.0), 10)});
      any = true;
    }
    if (any)
      trial_.expect_within(scales, expected, {"the scales of constant rows", "row", "group"});
  }

  Grid<double> read_scales(Tensor stored) const {
    if (tiled()) {
      stored = read_tiled_scales(trial_, stored, case_.scale_form, blocks_, groups_,
                                 has_feature(trial_.declaration(), operation_, "zero-padding"));
    }
    if (has_byte_scales(format_)) {
      const DType dtype = two_level() ? DType::kF8E4M3 : DType::kF8E8M0;
      return Tensor::from_bits(dtype, stored.shape(), stored.bytes()).to_grid();
    }
    Grid<double> scales = stored.to_grid();
    // Their bounds show it too, which is what an exported test goes by.
    if (format_.scale != ScaleType::kE8m0 || trial_.is_tolerant()) return scales;
    for (const double scale : scales.cells()) {
      if (scale == 0 || scale == power_of_two(exponent_of(scale))) continue;
      trial_.expect(false, FailureKind::kWrongValues,
                    fmt::format("the scale {} is not a power of two", scale));
    }
    return scales;
  }

  /// The output may be right for a convention that was not declared.
  void consider_conventions(Diagnoser& diagnoser, const Result& result) const {
    for (const Key& key : convention_keys()) {
      for (const std::string& value : key.known) {
        if (value == conventions_.at(key.id)) continue;
        Settings other = conventions_;
        other[key.id] = value;
        const bool of_clamping = key.id == "integer_range";
        diagnoser.consider({of_clamping ? MistakeKind::kOverflow : MistakeKind::kScaleEncoding,
                            fmt::format("this would be right if quantize.{} were {}, and it is {}",
                                        key.id, value, conventions_.at(key.id))},
                           [&] { return result({rules_for(case_, other), values_}); });
      }
    }
  }

  /// What a plain cast to int8 does to a quotient.
  void consider_casts(Diagnoser& diagnoser, const Grid<double>& scales,
                      const Grid<double>& zero_points) const {
    if (type_of_codes(case_) != DType::kI8) return;
    const auto consider = [&](const Cause& cause, double (*cast)(double)) {
      diagnoser.consider(cause, [&] {
        Estimates codes(case_.m, case_.n);
        for (Index i = 0; Estimate& code : codes.cells()) {
          const Index block = format_.by_tensor() ? 0 : i / case_.n;
          const Index group = format_.group_size == 0 ? 0 : i % case_.n / format_.group_size;
          const double zero = format_.symmetric ? 0 : zero_points(block, group);
          const double exact = values_.cells()[i++].value / scales(block, group) + zero;
          const double error = kQuotientError * std::abs(exact);
          const auto [low, high] = std::minmax({cast(exact - error), cast(exact + error)});
          code = as_estimate({low, high});
        }
        return codes;
      });
    };
    consider({MistakeKind::kScaleEncoding, "quotients are truncated, not rounded"},
             [](double quotient) { return std::clamp(std::trunc(quotient), -128.0, 127.0); });
    consider({MistakeKind::kOverflow, "codes are not clamped, and wrap around in a byte"},
             [](double quotient) {
               const double code = std::nearbyint(quotient);
               return code - 256 * std::floor((code + 128) / 256);
             });
  }

  Trial& trial_;
  QuantizerCase case_;
  std::string operation_;
  ActivationQuantization format_;
  Index blocks_;
  Index groups_;
  TensorMap inputs_;
  /// What reaches the quantizer.
  Estimates values_;
  Estimates sum_;
  InputScale stored_;
  Settings conventions_;
};

QuantizerSupport support_of(const Declaration& declaration, QuantizerKind kind) {
  const std::string id = kQuantizerNames(kind);
  declaration.require({id});
  const char* formats = kind == QuantizerKind::kWeights ? ".weight_formats" : ".formats";
  QuantizerSupport support{
      .operation = kind,
      .formats = declaration.words(id + formats),
      .dtypes = declaration.dtypes(id),
      .size_multiple = declaration.integer(id + ".size_multiple"),
      .residual = kind == QuantizerKind::kRmsNorm && has_feature(declaration, id, "residual"),
      .partial_group = has_feature(declaration, id, "partial-group")};
  for (const std::string& name : declaration.words(id + ".packings"))
    support.packings.push_back(kPackingNames.parse(name));
  for (const std::string& name : declaration.words(id + ".scale_forms"))
    support.scale_forms.push_back(kScaleFormNames.parse(name));
  return support;
}

Property quantizer_property(QuantizerKind kind, const std::string& summary) {
  return {.id = kQuantizerNames(kind),
          .summary = summary,
          .cases = 48,
          .space =
              [kind](const Scope& scope) {
                return quantizer_cases(support_of(scope.declaration, kind), scope.tier);
              },
          .check = [](const Params& params, Trial& trial) { QuantizerCheck(params, trial).run(); }};
}

std::unique_ptr<CaseSpace> swizzle_cases(const Scope& scope) {
  scope.declaration.require({kSwizzle});
  Words forms = scope.declaration.words(fmt::format("{}.scale_forms", kSwizzle));
  std::erase_if(forms, [](const std::string& form) { return form.ends_with("-major"); });
  return std::make_unique<ProductSpace>(
      std::vector<ProductSpace::Axis>{{"scale_form", forms.empty() ? Words{"swizzled"} : forms},
                                      {"m", std::vector<Index>{1, 33, 128, 129, 300}},
                                      {"n", std::vector<Index>{1, 4, 6, 8, 13, 224}}});
}

void check_swizzle(const Params& params, Trial& trial) {
  trial.declaration().require({kSwizzle});
  const ScaleForm form = kScaleFormNames.parse(params.text("scale_form"));
  if (form <= ScaleForm::kColumnMajor)
    throw InputError("no such case can exist: " + to_string(params));
  const Index rows = params.size("m");
  const Index groups = params.size("n");
  Random random(params.seed());
  // Each byte is a finite scale in both types, and none looks like padding.
  const Tensor input = Tensor::generate(DType::kU8, {rows, groups}, [&](Index /*position*/) {
    return static_cast<double>(1 + random.below(126));
  });
  Call call(kSwizzle);
  call.set("scale_form", kScaleFormNames(form))
      .input("input", input)
      .output("output", DType::kU8, stored_shape(form, rows, groups));
  const Tensor scales =
      read_tiled_scales(trial, trial.invoke(call).outputs.at("output"), form, rows, groups,
                        has_feature(trial.declaration(), kSwizzle, "zero-padding"));
  trial.expect_same("the output, put back in rows", scales, input,
                    reordering_hypotheses(MistakeKind::kScaleLayout));
}

}  // namespace

std::vector<Property> quantizer_properties() {
  using enum QuantizerKind;
  return {
      quantizer_property(kActivations, "codes, scales and zero points of activations, by format"),
      quantizer_property(kRmsNorm, "the same after an RMS norm, with and without a residual"),
      quantizer_property(kSiluMul, "the same after SiLU and a product"),
      quantizer_property(kWeights, "codes, scales and zero points of weights, by format"),
      {.id = kSwizzle,
       .summary = "scales moved into a GEMM's tiles, and their padding",
       .cases = 24,
       .space = swizzle_cases,
       .check = check_swizzle},
  };
}

}  // namespace qc
