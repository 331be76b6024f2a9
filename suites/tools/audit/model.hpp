#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "references/formats/layouts/decoder.hpp"
#include "references/formats/methods/selection.hpp"
#include "references/model/layer_plan.hpp"
#include "references/model/model_spec.hpp"
#include "suites/tools/audit/findings.hpp"
#include "suites/tools/audit/inventory.hpp"
#include "suites/tools/audit/module_names.hpp"
#include "suites/tools/audit/rank_needs.hpp"

namespace qc::audit {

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
  /// Null unless it is quantized in a format of which only the tensors are known.
  const Outline* outline() const;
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
  ModelPlan plan;
  ModuleSelection selection;
  Ranks ranks;
  Evidence evidence = Evidence::kConfig;
  /// Those on disk, or for a config alone, the projections that its sizes tell of.
  std::vector<Module> modules;
  /// The stack of layers that has most of the language model's modules, such as "model.layers".
  std::string main_stack;
  /// The whole config, of which `architecture` has the language model's part.
  JsonView root;
  /// A file beside the config that states another method, and is not followed. Empty if none does.
  std::string overruled_settings;

  /// Null unless it is one of the projections in `plan`.
  const PlannedLinear* planned(const Module& module) const;
  /// Of its matrix, or of one expert's: by its headers, or if there are none, by the config.
  std::optional<MatrixSize> size_of(const Module& module) const;
  /// What its split asks of the ranks, if a rank's share must be a multiple of `unit`.
  RankNeed need_of(const Module& module, MatrixSize size, MatrixSize unit) const;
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
