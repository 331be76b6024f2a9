#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "references/base/files.hpp"
#include "suites/harness/worker/room.hpp"

namespace qc {

/// The cases of one implementation that need much room. One runs at a time among all jobs, and
/// what it has made is kept for the next, unless another job may need the room.
class LargeCases {
 public:
  /// It may write files in the folder that it gets.
  using Make = std::function<std::shared_ptr<const void>(const std::filesystem::path& folder)>;

  bool in_progress() const { return turn_.has_value(); }
  /// Waits for this job's turn, and frees what an earlier case has kept. Throws InputError if there
  /// is still no room.
  void begin(const Room& needed);
  /// Begins a case with what is kept under the key, if that is so and its files are as they were.
  /// Otherwise gives null.
  std::shared_ptr<const void> resume(const std::string& key);
  /// Its folder lasts while it is kept, or in use.
  std::shared_ptr<const void> keep(const std::string& key, const Make& make);
  void end();

 private:
  struct Kept {
    TemporaryDirectory folder;
    std::string key;
    std::shared_ptr<const void> value;
    std::string listing;
  };

  std::optional<Turn> turn_;
  std::shared_ptr<Kept> kept_;
};

}  // namespace qc
