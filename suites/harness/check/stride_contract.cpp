#include "suites/harness/check/stride_contract.hpp"

#include <numeric>

#include <fmt/core.h>

namespace qc {
namespace {

using enum MatrixForm;

/// The strides that a form shows.
Shape stated_strides(const Shape& shape, MatrixForm form) {
  return form == kColumnMajor ? Shape{1, shape[0]} : Shape{shape[1], 1};
}

/// Where its elements really are.
StridedLayout true_layout(DType dtype, const Shape& shape, MatrixForm form) {
  return {dtype, shape, stated_strides(shape, form == kRowMajor ? kRowMajor : kColumnMajor)};
}

/// The stride of a dimension of size 1 moves nothing, and libraries differ in what they put there.
bool has_strides(const StridedLayout& layout, const Shape& wanted) {
  for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != wanted[axis]) return false;
  }
  return true;
}

bool holds(const StridedTensor& tensor, MatrixForm form, const Estimates& expected) {
  if (!has_strides(tensor.layout, stated_strides(tensor.layout.shape, form))) return false;
  const Grid<double> values = read_as(tensor, form).to_grid();
  return Comparison(values, expected).passed();
}

/// "1,792"
std::string with_commas(Index count) {
  std::string text = std::to_string(count);
  for (Index at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, 1, ',');
  return text;
}

std::string describe(const Shape& shape, MatrixForm form) {
  return fmt::format("{}: {} bytes under strides {}", kMatrixFormNames(form),
                     form == kRowMajor ? "row-major" : "column-major",
                     to_string(stated_strides(shape, form)));
}

std::string wrong_form(const std::string& name, const Shape& shape, MatrixForm asked,
                       MatrixForm found) {
  const Index count = element_count(shape);
  // Transposing an M by G matrix in place leaves gcd(M - 1, G - 1) + 1 elements where they were.
  const Index moved = count - std::gcd(shape[0] - 1, shape[1] - 1) - 1;
  const std::string effect =
      asked == kTransposedBytes && found == kColumnMajor
          ? fmt::format("the bytes of {} {} are right, and the strides are not", name,
                        to_string(shape))
          : fmt::format("{} of {} {} are misplaced, in shape {}", with_commas(moved),
                        with_commas(count), name, to_string(shape));
  return fmt::format("{}\nasked for {}\ngot {}", effect, describe(shape, asked),
                     describe(shape, found));
}

}  // namespace

StridedTensor in_form(const Tensor& matrix, MatrixForm form) {
  StridedTensor result{{matrix.dtype(), matrix.shape(), stated_strides(matrix.shape(), form)},
                       std::vector<std::byte>(matrix.bytes().size())};
  true_layout(matrix.dtype(), matrix.shape(), form).scatter(matrix, result.memory);
  return result;
}

Tensor read_as(const StridedTensor& tensor, MatrixForm form) {
  return true_layout(tensor.layout.dtype, tensor.layout.shape, form).gather(tensor.memory);
}

void note_if_forms_coincide(Trial& trial, Index rows, Index cols) {
  if (rows == 1 || cols == 1) trial.note("cannot see a stride fault: one row or one column");
}

const StridedTensor& expect_given(Trial& trial, const Reply& reply, const std::string& name,
                                  DType dtype, const Shape& shape) {
  trial.record(ExpectedLayout{name, {dtype, shape, {}}});
  const auto found = reply.given.find(name);
  trial.expect(found != reply.given.end(), FailureKind::kUnwrittenOutput,
               fmt::format("gave no tensor named {}", name));
  const StridedLayout& layout = found->second.layout;
  trial.expect(layout.dtype == dtype && layout.shape == shape, FailureKind::kWrongLayout,
               fmt::format("{} is {} {}, and should be {} {}", name, name_of(layout.dtype),
                           to_string(layout.shape), name_of(dtype), to_string(shape)));
  return found->second;
}

void expect_strides(Trial& trial, const std::string& name, const StridedLayout& layout,
                    const Shape& strides, const std::string& asked_for) {
  trial.record(ExpectedLayout{name, {layout.dtype, layout.shape, strides}});
  trial.expect(
      has_strides(layout, strides), FailureKind::kWrongLayout,
      fmt::format("{} {} has strides {}\nasked for {}, which has {}", name, to_string(layout.shape),
                  to_string(layout.strides), asked_for, to_string(strides)));
}

Tensor expect_form(Trial& trial, const StridedTensor& tensor, MatrixForm form,
                   const Estimates& expected, const Labels& labels, const Hypotheses& hypotheses) {
  const Shape& shape = tensor.layout.shape;
  if (!trial.is_tolerant() && !holds(tensor, form, expected)) {
    for (const MatrixForm other : {kRowMajor, kColumnMajor, kTransposedBytes}) {
      trial.expect(!holds(tensor, other, expected), FailureKind::kWrongLayout,
                   wrong_form(labels.tensor, shape, form, other));
    }
  }
  expect_strides(trial, labels.tensor, tensor.layout, stated_strides(shape, form),
                 kMatrixFormNames(form));
  Tensor values = read_as(tensor, form);
  trial.expect_within(values.to_grid(), expected, labels, hypotheses);
  note_if_forms_coincide(trial, shape[0], shape[1]);
  return values;
}

}  // namespace qc
