#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "references/base/dtype.hpp"
#include "references/quant/scheme.hpp"

namespace qc {

struct LinearSize {
  std::string name;
  Index outputs;
  Index inputs;
};

/// The sizes of a real model's layers, from its config alone.
struct RealSizes {
  /// `path` is whatever ModelConfig takes. Throws InputError.
  explicit RealSizes(const std::filesystem::path& path);

  Index hidden = 0;
  /// These three are 0 in a dense model.
  Index experts = 0;
  Index top_k = 0;
  Index expert_width = 0;
  /// Each distinct size of a linear module, under the first name that has it.
  std::vector<LinearSize> linears;
  /// What the config names, if that is known.
  std::optional<DType> dtype;
  std::optional<Scheme> scheme;
};

}  // namespace qc
