#include "generators/cases/linear/gemm_data.hpp"

#include <cstdint>
#include <vector>

#include "generators/weights/matrix_maker.hpp"

namespace qc {
namespace {

/// About the root mean square of all codes' values.
constexpr double kTypicalCode = 64;

/// Draws the value of any finite code of a type, each as likely as the next.
class AnyCode {
 public:
  explicit AnyCode(DType fp8_type) {
    const Minifloat& element = minifloat_of(fp8_type);
    magnitudes_.resize(element.encode(element.max()) + 1);
    for (std::uint32_t code = 0; double& magnitude : magnitudes_)
      magnitude = element.decode(code++);
  }

  double operator()(Random& random) const {
    const double magnitude = magnitudes_[random.below(std::ssize(magnitudes_))];
    return magnitude * static_cast<double>(1 - 2 * random.below(2));
  }

 private:
  std::vector<double> magnitudes_;
};

Tensor make_scales(Index rows, Index width, double typical_value, Random random) {
  return Tensor::generate(DType::kF32, {rows, ceil_div(width, kGemmBlock)}, [&](Index) {
    const double power = power_of_two(static_cast<int>(random.below(4)) - 2);
    return typical_value / kTypicalCode * power * random.uniform(1, 2);
  });
}

}  // namespace

std::shared_ptr<QuantizedMatrix> BlockScaled::values() const {
  // No layout stores these, but a scheme without one would count as float.
  const Scheme scheme{"block-scaled", fp8_blocks(block_rows, kGemmBlock)};
  auto matrix = std::make_shared<QuantizedMatrix>(scheme, codes.shape()[0], codes.shape()[1]);
  matrix->float_codes = true;
  matrix->scales = scales.to_grid();
  std::vector<float> by_byte(256);
  for (std::uint8_t code = 0; float& level : by_byte) {
    const std::byte byte{code++};
    level = static_cast<float>(load_element(codes.dtype(), &byte));
  }
  matrix->levels = {matrix->rows(), matrix->cols(), by_byte,
                    [bytes = codes.data()](Index i) { return std::to_integer<Index>(bytes[i]); }};
  return matrix;
}

BlockScaled make_gemm_weights(DType fp8_type, Index outputs, Index width, Random random) {
  Tensor scales = make_scales(ceil_div(outputs, kGemmBlock), width, typical_weight(width),
                              random.fork("scales"));
  const AnyCode any_code(fp8_type);
  return {Tensor::generate(fp8_type, {outputs, width}, [&](Index) { return any_code(random); }),
          std::move(scales), kGemmBlock};
}

BlockScaled make_gemm_input(DType fp8_type, Index rows, Index width, bool one_hot, Random random) {
  Tensor scales = make_scales(rows, width, 1, random.fork("scales"));
  Grid<double> codes(rows, width);
  if (!one_hot) {
    const AnyCode any_code(fp8_type);
    for (double& code : codes.cells()) code = any_code(random);
  }
  // The first row is large in the last input, which is the one most often dropped.
  for (Index row = 0; row < rows; ++row)
    codes(row, row == 0 ? width - 1 : random.below(width)) = kTypicalCode * random.uniform(1, 2);
  return {Tensor::from_grid(fp8_type, codes), std::move(scales)};
}

}  // namespace qc
