#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace builtin::loading {

/// How a module is split over ranks. docs/operations/loading.md defines each.
enum class Kind { kColumn, kRow, kReplicated, kQkv, kExperts };

/// A linear module of the checkpoint.
struct Shard {
  std::string name;
  std::int64_t outputs = 0;
  std::int64_t inputs = 0;
};

/// One of this engine's modules, as a model's definition would build it.
struct Module {
  /// From a line of the attribute `modules`. Throws if it is malformed.
  explicit Module(const std::string& line);

  /// The number after `layers` in its name. -1 if there is none.
  std::int64_t layer() const;

  std::string name;
  Kind kind;
  std::vector<Shard> shards;
};

}  // namespace builtin::loading
