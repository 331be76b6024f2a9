#pragma once

#include <csignal>
#include <cstddef>
#include <string>
#include <vector>

namespace qc {

/// A page beside a tensor, and what to say if it is touched.
struct Fence {
  std::byte* page;
  std::string message;
};

/// While it lives, touching one of the pages prints its message and ends the process.
class RaisedFences {
 public:
  /// `fences` must outlive this.
  explicit RaisedFences(const std::vector<Fence>& fences);
  ~RaisedFences();
  RaisedFences(const RaisedFences&) = delete;
  RaisedFences& operator=(const RaisedFences&) = delete;

 private:
  const std::vector<Fence>& fences_;
  struct sigaction before_{};
};

}  // namespace qc
