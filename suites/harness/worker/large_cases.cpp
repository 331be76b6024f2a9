#include "suites/harness/worker/large_cases.hpp"

#include <system_error>

#include <fmt/core.h>

namespace qc {
namespace {

namespace fs = std::filesystem;

/// It changes if an implementation adds, removes or writes to a file.
std::string listing_of(const fs::path& folder) {
  std::string listing;
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
    listing += fmt::format("{} {} {}\n", file.path().string(), file.file_size(ignored),
                           file.last_write_time(ignored).time_since_epoch().count());
  }
  return listing;
}

}  // namespace

void LargeCases::begin(const Room& needed) {
  kept_.reset();
  if (!turn_) turn_.emplace();
  require_room(needed);
}

std::shared_ptr<const void> LargeCases::resume(const std::string& key) {
  if (!kept_ || kept_->key != key || kept_->listing != listing_of(kept_->folder.path()))
    return nullptr;
  if (!turn_) turn_.emplace();
  return {kept_, kept_->value.get()};
}

std::shared_ptr<const void> LargeCases::keep(const std::string& key, const Make& make) {
  auto made = std::make_shared<Kept>();
  made->key = key;
  made->value = make(made->folder.path());
  made->listing = listing_of(made->folder.path());
  kept_ = std::move(made);
  return {kept_, kept_->value.get()};
}

void LargeCases::end() {
  if (room_is_shared()) kept_.reset();
  turn_.reset();
}

}  // namespace qc
