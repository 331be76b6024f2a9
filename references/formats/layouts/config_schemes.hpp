// For decoding every module of a model. A config may have an entry for each of them, so reading it
// anew for each would take time that grows with the square of their number.
#pragma once

#include <optional>
#include <vector>

#include "references/formats/layouts/decoder.hpp"

namespace qc {

/// The different schemes in which a `quantization_config` stores weights.
struct ConfigSchemes {
  /// Throws InputError if the method is not known, or an entry is malformed.
  explicit ConfigSchemes(const JsonView& config);

  std::vector<Scheme> known;
  /// An entry that no decoder knows, if there is one.
  std::optional<JsonView> unknown;
};

/// As decode_module(), for a module that is not in float.
DecodedModule decode_packed_module(const StoredModule& module, const ConfigSchemes& schemes);

}  // namespace qc
