#pragma once

#include <string>
#include <vector>

#include "generators/model/structure.hpp"
#include "generators/space/fields.hpp"
#include "references/quant/scheme.hpp"

namespace qc {

/// What a user asks of an engine besides the checkpoint. Empty leaves the choice to the engine.
struct LoadRequest {
  std::string method;
  std::string platform;
  std::string backend;

  bool operator==(const LoadRequest&) const = default;
};

/// A whole model, which of it stays float and how the config says so, and how it is loaded.
struct ModelCase {
  Scheme scheme;
  DType dtype = DType::kBF16;
  std::string exclude;
  ModelShape shape;
  /// The layers of which the exclude shape keeps a part float.
  std::vector<Index> float_layers{1};
  /// The layer whose modules are run.
  Index layer = 1;
  Index tp = 1;
  LoadRequest request;
  Index seed = 0;

  /// Throws InputError if the parameters make no well-formed case.
  static ModelCase from(const Params& params);
  Params params() const { return Fields::write(*this); }
  void fields(Fields& fields);

  /// Gives the model the least sizes that its family, its scheme and its ranks allow.
  ModelCase& fit_sizes();
  bool is_float_layer(Index number) const;
};

}  // namespace qc
