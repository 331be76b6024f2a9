// What an output that the implementation allocated must be: its type, shape and strides, the order
// of its bytes, and its values.
#pragma once

#include <string>

#include "references/base/lookup.hpp"
#include "suites/harness/check/trial.hpp"

namespace qc {

/// How an [M, G] matrix lies in memory. All three coincide if M or G is 1.
enum class MatrixForm {
  /// Strides (G, 1).
  kRowMajor,
  /// Strides (1, M).
  kColumnMajor,
  /// The bytes of kColumnMajor under the strides of kRowMajor, for kernels that take a bare
  /// pointer.
  /// Read by its strides, it is scrambled.
  kTransposedBytes,
};
inline constexpr EnumNames<MatrixForm, 3> kMatrixFormNames("form", "row-major", "column-major",
                                                           "transposed-bytes");

/// A two-dimensional tensor, laid out in a form.
StridedTensor in_form(const Tensor& matrix, MatrixForm form);
/// The matrix that a reader who expects `form` finds in these bytes, whatever their strides say.
/// They must be enough for it.
Tensor read_as(const StridedTensor& tensor, MatrixForm form);

/// Notes a case in which all forms coincide, so that the run counts it.
void note_if_forms_coincide(Trial& trial, Index rows, Index cols);

/// The tensor of that name that the implementation gave, if it has this type and shape.
const StridedTensor& expect_given(Trial& trial, const Reply& reply, const std::string& name,
                                  DType dtype, const Shape& shape);

/// `asked_for` names the form that has these strides. Those of dimensions of size 1 may be
/// anything.
void expect_strides(Trial& trial, const std::string& name, const StridedLayout& layout,
                    const Shape& strides, const std::string& asked_for);

/// Holds a matrix to the form that was asked for, and its values to their bounds. A matrix that is
/// right in another form is a wrong layout, and the message names that form. Gives the values.
Tensor expect_form(Trial& trial, const StridedTensor& tensor, MatrixForm form,
                   const Estimates& expected, const Labels& labels,
                   const Hypotheses& hypotheses = {});

}  // namespace qc
