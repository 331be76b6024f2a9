#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "generators/space/fields.hpp"
#include "generators/weights/quantized_matrix.hpp"
#include "references/base/json.hpp"

namespace qc {

/// What the codes of a layout can stand for.
struct CodeBook {
  /// Ascending.
  std::vector<float> levels;
  /// The zero point of a symmetric scheme.
  float zero = 0;
  /// The lowest zero point that the layout can hold.
  float lowest_zero = 0;
  /// The levels are those of a small float type, and not evenly spaced.
  bool floats = false;
};

/// How a checkpoint holds a layer's experts.
enum class ExpertStorage {
  kOneByOne,  ///< As linear modules.
  kEither,    ///< Those, or a tensor for all experts' gate and up, and one for their down.
  kStacked,   ///< Only stacked. The layout is then for experts alone: all else stays float.
};

/// One weight layout, as a writer sees it. `dtype` is always the model's float type.
struct Encoder {
  std::string id;
  std::string summary;
  /// As the config spells it.
  std::string quant_method;
  /// The schemes that cases are drawn from, the plainest first. None has activations.
  std::vector<Scheme> schemes;

  CodeBook (*code_book)(const Scheme& scheme, DType dtype);
  /// The nearest scale that the layout can hold.
  double (*storable_scale)(double scale, DType dtype);
  /// A module's tensors, by the suffix of their names.
  TensorMap (*encode)(const QuantizedMatrix& matrix, DType dtype);
  /// The `quantization_config`, with the scheme's activations, and with these entries in its list
  /// of what stays float. Null for an unpacked layout.
  Json (*config)(const Scheme& scheme, const std::vector<std::string>& entries);

  /// The format's tools write only matrices whose two sizes are multiples of this, and whose
  /// columns are whole groups.
  Index size_multiple = 1;
  /// `storable_scale` is then in units of a second scale, which serves the whole matrix.
  bool has_matrix_scale = false;
  ExpertStorage expert_storage = ExpertStorage::kOneByOne;
  /// Each of `schemes` with each format of activations that the config can ask for beside it.
  std::vector<Scheme> activated;
  /// The config has no way to say that activations stay float.
  bool asks_for_activations = false;
  /// The tensors that static activations add to a module.
  TensorMap (*encode_input)(const Scheme& scheme, const InputScale& stored, DType dtype) = nullptr;
  /// A row may end in the middle of a group after all.
  bool has_partial_groups = false;
  /// Rewrites a config to say that the order of the columns mattered only while quantizing, so that
  /// no group map is stored. Null if it cannot say that. `seed` chooses among its spellings.
  void (*state_static_order)(Json& config, Index seed) = nullptr;

  /// It is in no file: a kernel gets one code to an element, and packs them as it likes.
  bool is_unpacked() const { return config == nullptr; }
};

/// Every layout, in the order in which a case shrinks toward the first. The unpacked ones lead.
std::span<const Encoder> all_encoders();
/// The layouts of checkpoints.
std::span<const Encoder> encoders();
/// Throws InputError for an unknown layout.
const Encoder& encoder_of(std::string_view layout);

/// A matrix's tensors in its layout, with those of static activations if its scheme has them.
TensorMap encode_module(const QuantizedMatrix& matrix, const InputScale& stored, DType dtype);

/// A scheme's part of a case's list of fields.
void scheme_fields(Fields& fields, Scheme& scheme);
/// Whether its layout's encoder can write it.
bool can_be_generated(const Scheme& scheme);
/// What both sizes of a matrix are multiples of, in whole groups and blocks of a scheme, those of
/// its activations included.
Index natural_size_unit(const Scheme& scheme);

// One for each layout, listed in encoder.cpp.
std::vector<Encoder> unpacked_encoders();
Encoder pack_quantized_encoder(Index bits);
Encoder compressed_tensors_fp8_encoder();
Encoder compressed_tensors_w8a8_encoder();
Encoder gptq_encoder(Index version);
Encoder awq_encoder();
Encoder quark_mxfp4_encoder();
Encoder quark_fp8_encoder();
Encoder fp8_encoder(const std::string& unit, const Quantization& weights);
Encoder modelopt_nvfp4_encoder();
Encoder gpt_oss_mxfp4_encoder();

}  // namespace qc
