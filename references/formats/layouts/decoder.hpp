#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "references/formats/layouts/stored_module.hpp"
#include "references/quant/scheme.hpp"
#include "references/quant/weight_matrix.hpp"

namespace qc {

/// Outputs and inputs.
struct MatrixSize {
  Index rows = 0;
  Index cols = 0;

  bool operator==(const MatrixSize&) const = default;
};

/// One of the tensors that a module has in a scheme.
struct TensorSpec {
  std::string suffix;
  /// Writers differ in these two. The first of each is the usual one.
  std::vector<DType> dtypes;
  /// Empty: any.
  std::vector<Shape> shapes;
  bool required = true;

  bool admits(DType dtype, const Shape& shape) const;
};

/// The shape of a module's tensor, by its suffix, if it has that tensor.
using ShapeOf = std::function<std::optional<Shape>(std::string_view suffix)>;

/// One weight layout, as a reader sees it. Only the last four members need more than headers.
struct Decoder {
  /// The layout.
  std::string id;
  std::string quant_method;
  /// The scheme that an entry of a `quantization_config` asks for, if it is of this layout.
  std::optional<Scheme> (*scheme_in)(const JsonView& config, const JsonView& entry);
  /// The codes come first. A float module has none of these but "weight".
  std::vector<TensorSpec> (*tensors)(const Scheme& scheme, MatrixSize size);
  /// Nothing if the tensors that tell it are missing, or have the wrong number of dimensions.
  /// Where a last word may be partly filled, it counts as full.
  std::optional<MatrixSize> (*size)(const Scheme& scheme, const ShapeOf& shape_of);
  /// What a rank's rows, or its columns, must be a multiple of for the tensors to split.
  MatrixSize (*alignment)(const Scheme& scheme);
  /// The module's tensors are as `tensors` states.
  SharedWeights (*decode)(const StoredModule& module, const Scheme& scheme, MatrixSize size);
  /// For a layout that stores the size, which then overrules `size`.
  MatrixSize (*stored_size)(const StoredModule& module) = nullptr;
  /// For a layout whose config does not state it. Such a layout's headers tell no size either.
  Index (*stored_group_size)(const StoredModule& module) = nullptr;
  /// For static activations whose scale is not simply `input_scale`. The result multiplies.
  double (*input_scale)(const StoredModule& module, const Scheme& scheme) = nullptr;
};

std::span<const Decoder> decoders();
/// Throws InputError for an unknown layout.
const Decoder& decoder_of(std::string_view layout);

/// The places of a `quantization_config` that each name a scheme.
std::vector<JsonView> scheme_entries(const JsonView& config);

/// The scheme of one of those entries: the float scheme if it leaves weights alone, and nothing if
/// no decoder knows it. Throws InputError, naming the key, if the entry is malformed.
std::optional<Scheme> scheme_of(const JsonView& config, const JsonView& entry);

struct DecodedModule {
  Scheme scheme;
  SharedWeights weights;
};

/// Reads a module by what is on disk, never by matching its name against the config: name
/// matching is what implementations get wrong. Throws InputError.
DecodedModule decode_module(const StoredModule& module);

/// For a module whose activations are static. Throws InputError unless the scale is positive.
InputScale input_scale_of(const StoredModule& module, const Scheme& scheme);
/// The full names of the tensors that decoding a module accounts for.
std::vector<std::string> tensors_read(const StoredModule& module, const Scheme& scheme);

}  // namespace qc
