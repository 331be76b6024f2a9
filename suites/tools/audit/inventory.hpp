#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/json.hpp"
#include "references/formats/model_config.hpp"
#include "references/formats/safetensors.hpp"
#include "suites/tools/audit/findings.hpp"

namespace qc::audit {

/// How much of a checkpoint there is to look at.
enum class Evidence { kConfig, kIndex, kHeaders };

struct StoredTensor {
  /// What follows the module's name: ".weight_scale", or "_blocks" for a bare parameter.
  std::string ending;
  /// Absent with only an index.
  std::optional<TensorHeader> header;
  /// A decoder's suffix for it, where its publisher has another.
  std::string_view stands_for;
};

/// The tensors that share a module's name.
struct StoredTensors {
  std::string module;
  std::vector<StoredTensor> tensors;

  /// By a decoder's suffix, such as "weight_scale". Null if there is none.
  const StoredTensor* find(std::string_view suffix) const;
};

struct Inventory {
  Evidence evidence = Evidence::kConfig;
  /// In the order of their names.
  std::vector<StoredTensors> modules;
};

/// Reports the JSON files beside the config that engines read, and could not for their encoding.
void check_encodings(const std::filesystem::path& directory, Findings& findings);
void report_encoding(const EncodingError& error, Findings& findings);

/// Reads the index and the headers, and no tensor's data. Reports where the two disagree. Throws
/// InputError for a damaged or missing file.
Inventory take_inventory(const ModelConfig& config, Findings& findings);

}  // namespace qc::audit
