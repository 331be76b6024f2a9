#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "references/formats/safetensors.hpp"

namespace qc {

/// A model's safetensors files, and which of them holds each tensor: by the index if there is one,
/// and then no shard is opened. All failures are InputErrors.
class WeightFiles {
 public:
  struct Placement {
    std::string tensor;
    /// A place in files().
    Index file = 0;
  };

  using UseHeader = std::function<void(const std::filesystem::path&, const SafetensorsHeader&)>;

  /// No files.
  WeightFiles() = default;
  /// Without an index, it reads each file's header, and shows it to `also` if there is one.
  explicit WeightFiles(const std::filesystem::path& directory, const UseHeader& also = {});

  /// Empty if there is none.
  const std::filesystem::path& index() const { return index_; }
  const std::vector<std::filesystem::path>& files() const { return files_; }
  /// Sorted by tensor.
  const std::vector<Placement>& placements() const { return placements_; }
  /// The first placement whose tensor does not sort before `name`.
  std::vector<Placement>::const_iterator lower_bound(std::string_view name) const;
  /// Null if there is no such tensor.
  const std::filesystem::path* file_of(std::string_view tensor) const;

 private:
  void read_index();
  void read_headers(const UseHeader& also);

  std::filesystem::path index_;
  std::vector<std::filesystem::path> files_;
  std::vector<Placement> placements_;
};

/// Throws InputError, naming `file`, if `count` is past the limit.
void require_few_enough_tensors(Index count, const std::filesystem::path& file);

}  // namespace qc
