// From one of the engine's modules, to a choice of how to load it, to its weights.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "builtin/loader/checkpoint.hpp"
#include "builtin/loader/config.hpp"
#include "builtin/moe/loader.hpp"

namespace builtin {

/// How a module is split over ranks. docs/operations/loading.md defines each.
enum class Kind { kColumn, kRow, kReplicated, kQkv, kExperts };

/// A linear module of the checkpoint.
struct Shard {
  std::string name;
  std::int64_t size_n = 0;
  std::int64_t size_k = 0;
};

/// One of this engine's modules, as a model's definition would build it.
struct Module {
  /// From a line of the attribute `modules`. Throws if it is malformed.
  explicit Module(const std::string& line);
  Module(std::string its_name, Kind its_kind, std::vector<Shard> its_shards)
      : name(std::move(its_name)), kind(its_kind), shards(std::move(its_shards)) {}

  /// The number after `layers` in its name. -1 if there is none.
  std::int64_t layer() const;

  std::string name;
  Kind kind;
  std::vector<Shard> shards;
};

struct Request {
  std::filesystem::path checkpoint;
  std::string platform;
  /// These two are empty unless the user chose.
  std::string method;
  std::string backend;
  std::int64_t tp_size;
  /// The ranks form this many groups, each of which has its own experts.
  std::int64_t ep_size;
};

/// How one module will be loaded.
struct Choice {
  /// Nothing if it stays float.
  std::optional<Scheme> scheme;
  std::string method;
  /// Only quantized experts have one. That of a shared expert which runs with them is `fused`.
  std::string backend;
  /// Why the experts fell back to moe_wna16, if they did.
  std::string fallback_reason;
};

/// Decides how each module of a checkpoint is loaded, before any weight is read.
class Planner {
 public:
  /// Refuses a method that the platform or the checkpoint does not allow.
  explicit Planner(Request request);

  Choice choose(const Module& module) const;
  const std::filesystem::path& directory() const { return request_.checkpoint; }
  Checkpoint& checkpoint() { return checkpoint_; }

 private:
  Choice choose_for_linear(const Module& module) const;
  Choice choose_for_experts(const Module& module) const;
  /// Of one expert's intermediate size. Refuses ranks that cannot share it out.
  std::int64_t share_of(std::int64_t intermediate, const Scheme& scheme) const;

  Request request_;
  ModelConfig config_;
  Checkpoint checkpoint_;
  std::string method_;
  bool fuses_shared_expert_;
};

// One rank's share of a module, read as it was chosen to be, and ready for process_weights().
// These throw if the checkpoint's tensors are not what that choice needs.

LoadedWeights load_linear(Checkpoint& checkpoint, const Module& module, const Choice& choice,
                          Rank tp);
/// [N], or empty past the first rank of a row-parallel module, since the ranks' outputs are summed.
HostTensor load_bias(Checkpoint& checkpoint, const Module& module, Rank tp);
/// For experts that are stored one by one.
moe::LoadedLayer load_experts(Checkpoint& checkpoint, const Module& module, const Choice& choice,
                              Rank tp);

}  // namespace builtin
