// What a model holds, under names that do not depend on how it was saved.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "suites/tools/compare/matrix.hpp"
#include "suites/tools/compare/precision.hpp"

namespace qc::compare {

/// A matrix [outputs, inputs], or a norm's or a bias's vector as one column.
struct Parameter {
  /// Its name on disk.
  std::string module;
  /// Which part of that it is, such as "expert 3". Empty for the whole.
  std::string part;
  /// See keys.hpp.
  std::string key;
  Matrix values;
  Precision precision;
  bool is_vector = false;
  /// Why there are no values, if there are none.
  std::string unreadable;
};

/// What llama.cpp's converter does to an architecture's tensors.
struct Conversion {
  bool known = true;
  /// In each head of q and k, the rows of the two halves take turns.
  bool interleaves_heads = false;
  bool adds_one_to_norms = false;
};

struct Catalog {
  std::vector<Parameter> parameters;
  /// The folder of a checkpoint, or the files of a GGUF model.
  std::vector<std::filesystem::path> inputs;
  /// Only for GGUF.
  std::optional<Conversion> conversion;

  /// 0 if they are not stated.
  Index heads = 0;
  Index key_value_heads = 0;
  /// The embedding serves as the head, unless one is stored.
  bool ties_head = true;
  /// In a fused gate and up, their rows take turns.
  bool interleaves_gate_up = false;

  /// If the config declares a rotation: the sizes that it names.
  std::optional<std::vector<Index>> rotation_sizes;
  /// A setting that may change what the tensors mean. Empty if all are understood.
  std::string unknown_setting;
};

/// Both read headers and next to no weights, and throw InputError for a damaged file.
Catalog safetensors_catalog(const std::filesystem::path& path);
/// `file` is the model, or any part of a split one.
Catalog gguf_catalog(const std::filesystem::path& file);

/// A float tensor of any shape but an empty one.
Parameter float_parameter(const Tensor& tensor);

}  // namespace qc::compare
