#include "generators/cases/quantize/quantizer_space.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <utility>

#include <fmt/core.h>

namespace qc {
namespace {

using enum QuantizerData;
using Sizes = std::vector<Index>;

/// A row of fewer values is too often all but zero after an activation.
constexpr Index kLeastWidth = 7;
/// With up to this many formats, the lower tiers too send each at the largest sizes.
constexpr std::size_t kFewFormats = 4;

struct Size {
  Index m;
  Index n;
};
/// 33 groups of 128 are more than a block's threads, and do not divide among its waves.
constexpr Size kWide{2, 4224};
/// Just beyond one tile of swizzled scales, and of shuffled ones, in both directions.
constexpr Size kSeveralTiles{129, 288};
constexpr auto kSizes = std::to_array<Size>({{1, kLeastWidth}, {128, 32}, {257, 32}, {3, 1031}});
constexpr auto kLargestSizes = std::to_array<Size>({{2, 32768}, {8200, kLeastWidth}});

Index round_up(Index size, Index multiple) {
  return ceil_div(size, multiple) * multiple;
}

class QuantizerSpace final : public CaseSpace {
 public:
  QuantizerSpace(QuantizerSupport support, Tier tier) : support_(std::move(support)), tier_(tier) {
    for (const std::string& format : support_.formats) add_edges_of(format);
    for (const Size size : kSizes) add_size({}, size);
    if (!sends_each_format_large()) {
      for (const Size size : kLargestSizes) add_size({}, size);
    }
    for (const DType dtype : support_.dtypes)
      edges_.push_back({std::string(name_of(dtype)), [=](QuantizerCase& c) { c.dtype = dtype; }});
    if (!support_.residual) return;
    for (const bool residual : {false, true}) {
      edges_.push_back({residual ? "a residual" : "no residual",
                        [=](QuantizerCase& c) { c.residual = residual; }});
    }
  }

  Params draw() const override { return Fields::write(fitted(any_case())); }

  Params draw_towards(const std::string& edge_class) const override {
    const auto edge = std::ranges::find(edges_, edge_class, &Edge::id);
    return edge == edges_.end() ? draw() : Fields::write(changed(any_case(), edge->pin));
  }

  std::vector<Params> simpler(const Params& params) const override {
    const auto from = Fields::read<QuantizerCase>(params);
    std::vector<Params> candidates;
    const auto offer = [&](const Change& change) {
      const QuantizerCase candidate = changed(from, change);
      if (candidate != from) candidates.push_back(Fields::write(candidate));
    };
    for (const Index m : smaller_sizes(from.m, 1)) offer([=](QuantizerCase& c) { c.m = m; });
    for (const Index n : smaller_sizes(from.n, kLeastWidth, width_multiple(from)))
      offer([=](QuantizerCase& c) { c.n = n; });
    offer([](QuantizerCase& c) { c.data = kNormal; });
    offer([](QuantizerCase& c) { c.residual = false; });
    offer([&](QuantizerCase& c) { c.dtype = support_.dtypes.front(); });
    offer([&](QuantizerCase& c) { c.packing = packings_of(c).front(); });
    offer([&](QuantizerCase& c) { c.scale_form = forms_of(c).front(); });
    return candidates;
  }

  std::vector<std::string> edge_classes() const override { return ids_of(edges_); }

  std::vector<std::string> classify(const Params& params) const override {
    const auto c = Fields::read<QuantizerCase>(params);
    std::vector<std::string> classes;
    for (const Edge& edge : edges_) {
      if ((edge.format.empty() || edge.format == c.format) && changed(c, edge.pin) == c)
        classes.push_back(edge.id);
    }
    return classes;
  }

 private:
  using Change = std::function<void(QuantizerCase&)>;
  /// A case is in the class if `pin` leaves it as it is.
  struct Edge {
    std::string id;
    Change pin;
    /// Empty: any.
    std::string format;
  };

  bool sends_each_format_large() const {
    return tier_ >= Tier::kComprehensive || support_.formats.size() <= kFewFormats;
  }

  void add(const std::string& format, const std::string& what, const Change& pin) {
    if (format.empty()) {
      edges_.push_back({what, pin});
      return;
    }
    const auto with_format = [=](QuantizerCase& c) {
      c.format = format;
      pin(c);
    };
    edges_.push_back({fmt::format("{}: {}", format, what), with_format, format});
  }

  void add_size(const std::string& format, Size size) {
    add(format, fmt::format("{} rows of {}", size.m, size.n), [=](QuantizerCase& c) {
      c.m = size.m;
      c.n = size.n;
      c.data = kNormal;
    });
  }

  void add_edges_of(const std::string& format) {
    const QuantizerCase plain{support_.operation, format};
    for (const QuantizerData data : data_of(plain)) {
      if (data != kNormal)
        add(format, kQuantizerDataNames(data), [=](QuantizerCase& c) { c.data = data; });
    }
    add_size(format, kWide);
    if (sends_each_format_large()) {
      for (const Size size : kLargestSizes) add_size(format, size);
    }
    for (const Packing packing : packings_of(plain)) {
      if (packing != Packing::kNone)
        add(format, kPackingNames(packing), [=](QuantizerCase& c) { c.packing = packing; });
    }
    for (const ScaleForm form : forms_of(plain)) {
      const bool has_tiles = form > ScaleForm::kColumnMajor || plain.quantization().block_rows > 1;
      if (form == ScaleForm::kRowMajor && !has_tiles) continue;
      add(format, kScaleFormNames(form) + " scales", [=](QuantizerCase& c) {
        c.scale_form = form;
        c.m = has_tiles ? kSeveralTiles.m : 3;
        c.n = kSeveralTiles.n;
      });
    }
  }

  static std::vector<QuantizerData> data_of(const QuantizerCase& c) {
    std::vector<QuantizerData> kinds{kNormal, kZeros, kSubnormals, kOutliers, kLarge};
    // The others would not survive the step before the quantizer.
    if (c.fused()) return kinds;
    kinds.insert(kinds.end(), {kConstant, kOneSign, kTies});
    if (c.quantization().scale == ScaleType::kE8m0) kinds.push_back(kScaleSteps);
    return kinds;
  }

  std::vector<Packing> packings_of(const QuantizerCase& c) const {
    return c.quantization().bits < 8 ? support_.packings : std::vector{Packing::kNone};
  }

  std::vector<ScaleForm> forms_of(const QuantizerCase& c) const {
    const Quantization format = c.quantization();
    std::vector<ScaleForm> forms = support_.scale_forms;
    std::erase_if(forms, [&](ScaleForm form) { return !form_suits(form, format); });
    return forms.empty() ? std::vector{ScaleForm::kRowMajor} : forms;
  }

  Index width_multiple(const QuantizerCase& c) const {
    const Quantization format = c.quantization();
    Index multiple = support_.size_multiple;
    if (format.group_size > 0 && (has_byte_scales(format) || !support_.partial_group))
      multiple = std::lcm(multiple, format.group_size);
    return c.packing == Packing::kNone ? multiple
                                       : std::lcm(multiple, 8 / std::gcd(format.bits, Index{8}));
  }

  QuantizerCase any_case() const {
    QuantizerCase c{support_.operation, choose_from(support_.formats)};
    const bool quick = tier_ == Tier::kQuick;
    c.m = quick || one_time_in(2) ? choose_from(Sizes{1, 3, 4, 9, 17}) : choose_between(1, 300);
    c.n = quick || one_time_in(2) ? choose_from(Sizes{kLeastWidth, 33, 100, 128, 257, 384})
                                  : choose_between(kLeastWidth, 1200);
    c.dtype = choose_from(support_.dtypes);
    c.data = choose_from(data_of(c));
    c.packing = choose_from(support_.packings);
    c.scale_form = choose_from(support_.scale_forms);
    c.residual = support_.residual && one_time_in(2);
    return c;
  }

  /// The nearest case that is declared.
  QuantizerCase fitted(QuantizerCase c) const {
    const auto keep_within = [](auto& value, const auto& options) {
      if (std::ranges::count(options, value) == 0) value = options.front();
    };
    keep_within(c.data, data_of(c));
    keep_within(c.packing, packings_of(c));
    keep_within(c.scale_form, forms_of(c));
    // All but the first row are special, and several groups show more than one.
    if (c.data != kNormal) c.m = std::max<Index>(c.m, 3);
    if (const Index block = c.quantization().block_rows; block > 1 && !support_.partial_group)
      c.m = round_up(c.m, block);
    c.n = round_up(c.n, width_multiple(c));
    return c;
  }

  QuantizerCase changed(QuantizerCase c, const Change& change) const {
    change(c);
    return fitted(std::move(c));
  }

  QuantizerSupport support_;
  Tier tier_;
  std::vector<Edge> edges_;
};

}  // namespace

std::unique_ptr<CaseSpace> quantizer_cases(QuantizerSupport support, Tier tier) {
  return std::make_unique<QuantizerSpace>(std::move(support), tier);
}

}  // namespace qc
