#include "suites/harness/diagnosis/weight_mistakes.hpp"

#include <algorithm>
#include <array>

namespace qc {
namespace {

class MisreadWeights final : public WeightMatrix {
 public:
  MisreadWeights(SharedWeights right, const WeightMistake& mistake)
      : WeightMatrix(right->rows(), right->cols()), right_(std::move(right)), mistake_(mistake) {}

  void dequantize_row(Index row, std::span<double> values) const override {
    right_->dequantize_row(row, values);
    mistake_.misread(*right_, row, values);
  }
  Index group_of(Index col) const override { return right_->group_of(col); }
  double integer_step(Index row, Index group) const override {
    return right_->integer_step(row, group);
  }

 private:
  SharedWeights right_;
  const WeightMistake& mistake_;
};

template <int Steps>
void shift_zero_point(const WeightMatrix& weights, Index row, std::span<double> values) {
  for (Index col = 0; double& value : values)
    value -= Steps * weights.integer_step(row, weights.group_of(col++));
}

template <std::size_t Run>
void reverse_runs(const WeightMatrix& /*weights*/, Index /*row*/, std::span<double> values) {
  for (; values.size() >= Run; values = values.subspan(Run))
    std::ranges::reverse(values.first(Run));
}

void use_first_scale(const WeightMatrix& weights, Index row, std::span<double> values) {
  for (Index col = 0; double& value : values) {
    const double step = weights.integer_step(row, weights.group_of(col++));
    if (step != 0) value *= weights.integer_step(row, 0) / step;
  }
}

constexpr auto kMistakes = std::to_array<WeightMistake>({
    {MistakeKind::kZeroPoint, "zero points are one too high", shift_zero_point<1>},
    {MistakeKind::kZeroPoint, "zero points are one too low", shift_zero_point<-1>},
    {MistakeKind::kPackedLayout, "the two nibbles of each byte are swapped", reverse_runs<2>},
    {MistakeKind::kPackedLayout, "each word of codes is read from its high end", reverse_runs<8>},
    {MistakeKind::kScaleLayout, "each row's first scale is used for all its groups",
     use_first_scale},
});

}  // namespace

SharedWeights WeightMistake::applied_to(SharedWeights weights) const {
  return std::make_shared<MisreadWeights>(std::move(weights), *this);
}

std::span<const WeightMistake> weight_mistakes() {
  return kMistakes;
}

}  // namespace qc
