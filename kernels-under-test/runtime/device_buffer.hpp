#pragma once

#include <cstddef>
#include <memory>

namespace runtime {

/// Device memory that starts as NaNs and lies between guard bands. Copies share it.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  explicit DeviceBuffer(std::size_t bytes);
  DeviceBuffer(const void* host, std::size_t bytes);

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return size_; }
  void download(void* host) const;

 private:
  std::shared_ptr<std::byte> data_;
  std::size_t size_ = 0;
};

/// Whether a buffer freed since the last call had been written outside its bounds.
bool take_guard_fault();

}  // namespace runtime
