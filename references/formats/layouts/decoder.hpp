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
  std::vector<Shape> shapes;
  bool required = true;

  bool admits(DType dtype, const Shape& shape) const;
};

/// The shape of a module's tensor, by its suffix, if it has that tensor.
using ShapeOf = std::function<std::optional<Shape>(std::string_view suffix)>;

/// One weight layout, as a reader sees it. Only the last two members need more than headers.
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
};

std::span<const Decoder> decoders();
/// Throws InputError for an unknown layout.
const Decoder& decoder_of(std::string_view layout);

/// The `quant_method` as the decoders spell it, or empty. ModelConfig fills in one that is implied.
std::string quant_method_of(const JsonView& config);

/// The places of a `quantization_config` that each name a scheme: the members of `config_groups`
/// (compressed-tensors); the config and the overrides in `dynamic` (GPTQ); `global_quant_config`
/// and the members of `layer_quant_config` and `layer_type_quant_config` (Quark); the members of
/// `quantized_layers`, if any (ModelOpt); otherwise the config itself.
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

// One for each layout, listed in decoder.cpp.
Decoder pack_quantized_decoder(Index bits);
Decoder compressed_tensors_w8a8_decoder();
Decoder gptq_decoder(Index version);
Decoder awq_decoder();
Decoder compressed_tensors_fp8_decoder();
Decoder quark_fp8_decoder();
Decoder fp8_tensor_decoder();
Decoder fp8_channel_decoder();
Decoder fp8_block_decoder();
Decoder quark_mxfp4_decoder();
Decoder modelopt_nvfp4_decoder();
Decoder gpt_oss_mxfp4_decoder();
Decoder float_decoder();

}  // namespace qc
