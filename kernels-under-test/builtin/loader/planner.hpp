#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "builtin/loader/checkpoint.hpp"
#include "builtin/loader/fused_schemes.hpp"

namespace builtin::loading {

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

}  // namespace builtin::loading
