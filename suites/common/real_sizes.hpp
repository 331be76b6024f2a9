// What a real model's config says of its layers, for --shapes-from.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "references/model/model_spec.hpp"
#include "references/quant/scheme.hpp"

namespace qc {

struct LinearSize {
  std::string name;
  Index outputs;
  Index inputs;
};

/// What a config says of its MoE block, besides the sizes of the routed experts.
struct RealBlock {
  /// Its `model_type`, and its row of the table of families if the block is known.
  std::string id;
  const ModelFamily* family = nullptr;
  /// Each is absent if it is not understood.
  std::optional<Activation> activation;
  std::optional<Router> router;
  bool has_choice_bias = false;
  /// Of all shared experts together. 0: there are none.
  Index shared_width = 0;
};

/// The sizes of a real model's layers, checked to be small enough to generate.
struct RealSizes {
  /// `path` is whatever ModelConfig takes. Throws InputError.
  explicit RealSizes(const std::filesystem::path& path);

  /// Of the routed experts' input, which some models make narrower than the hidden states.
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
  std::optional<Scheme> expert_scheme;
  RealBlock block;
};

}  // namespace qc
