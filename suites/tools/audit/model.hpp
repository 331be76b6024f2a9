#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "references/formats/layouts/decoder.hpp"
#include "references/formats/methods/selection.hpp"
#include "references/model/model_spec.hpp"
#include "suites/tools/audit/findings.hpp"
#include "suites/tools/audit/inventory.hpp"
#include "suites/tools/audit/module_names.hpp"

namespace qc::audit {

/// The ranks that an engine is asked to load on. Experts are shared out over `ep` of them, and each
/// is split over what is left of `tp`.
struct Ranks {
  Index tp = 1;
  Index ep = 1;
};

enum class Storage {
  /// It has no weight, or there are no tensors to look at.
  kNothing,
  kFloat,
  kPacked,
};

/// One module, as the disk has it and as the config would have it.
struct Module {
  StoredTensors stored;
  Place place;
  Storage storage = Storage::kNothing;
  Decision decision;

  const std::string& name() const { return stored.module; }
  /// Null if it is not quantized, or in a format that no decoder knows.
  const Scheme* scheme() const;
  /// The tensor that holds its weights, packed or not.
  const StoredTensor* weights() const;
  /// Scales or zero points are there, and what they belong to is not.
  bool has_lost_its_codes() const;
};

/// Everything that the checks look at.
struct Model {
  /// Says in `findings` what it cannot read or does not know. Throws InputError.
  Model(const ModelConfig& config, Ranks asked, Findings& findings);

  ModelSpec architecture;
  ModuleSelection selection;
  Ranks ranks;
  Evidence evidence = Evidence::kConfig;
  /// Those on disk, or for a config alone, those that its architecture usually has.
  std::vector<Module> modules;

  /// For when there are no headers: the size that the config gives to a usual projection.
  std::optional<MatrixSize> usual_size(const Module& module) const;
  /// Over how many ranks the module's matrix is split.
  Index pieces_of(const Module& module) const;
  /// One rank's share, of one part if the module has several. Nothing if it is not whole.
  std::optional<MatrixSize> share_of(const Module& module, MatrixSize size) const;
  /// "At --tp 8, for each of its 3 parts,"
  std::string describe_share(const Module& module) const;
};

/// A module's tensors as a decoder expects them: without the dimension that stacks experts.
class Slice {
 public:
  /// `transposed` swaps the last two dimensions, for stacked experts that are stored inputs first.
  Slice(const Module& module, const Scheme& scheme, bool transposed = false);

  /// 0 if it is not stacked.
  Index experts() const { return experts_; }
  std::optional<Shape> shape_of(std::string_view suffix) const;
  std::optional<MatrixSize> size() const;

 private:
  const Module& module_;
  const Scheme& scheme_;
  bool transposed_;
  Index experts_ = 0;
};

/// "weight is uint8 [4096, 1024]", or only its name if there is no header.
std::string describe(const StoredTensor& tensor);
/// "uint8 [4096, 1024]"
std::string describe(const TensorSpec& spec);

}  // namespace qc::audit
