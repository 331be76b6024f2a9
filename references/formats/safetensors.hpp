#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "references/base/tensor.hpp"

namespace qc {

/// What a header says of one tensor.
struct TensorHeader {
  /// Absent for a type that the format has and we cannot read, such as complex64.
  std::optional<DType> dtype;
  Shape shape;
  /// Its place in the file.
  Range bytes;
};

struct SafetensorsHeader {
  /// Sorted by name.
  std::vector<std::pair<std::string, TensorHeader>> tensors;
  /// The file stops where its data should begin, as when only the header was downloaded.
  bool data_absent = false;
};

/// Reads nothing past the header. Throws InputError if the file is damaged, or past a limit.
SafetensorsHeader read_safetensors_header(const std::filesystem::path& path);

/// Maps the file; a tensor's bytes are read only when used. Throws InputError if it is damaged.
/// Tensors of a type that we cannot read are left out.
TensorMap read_safetensors(const std::filesystem::path& path);
/// The same, for a file whose header has been read.
TensorMap read_safetensors(const std::filesystem::path& path, SafetensorsHeader header);

/// Replaces `path`, whole or not at all.
void write_safetensors(const std::filesystem::path& path, const TensorMap& tensors);

}  // namespace qc
