#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace runtime {

/// The only parts of a buffer that are ever touched: equal ones, from its first byte to its last.
struct Parts {
  std::size_t count = 1;
  /// In bytes, from the start of one to that of the next.
  std::size_t stride = 0;

  std::size_t bytes_each(std::size_t buffer_bytes) const {
    return buffer_bytes - (count - 1) * stride;
  }
};

/// Device memory that starts as NaNs and lies between guard bands. Copies share it.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  explicit DeviceBuffer(std::size_t bytes, Parts parts = {});
  DeviceBuffer(const void* host, std::size_t bytes, Parts parts = {});
  /// Discards the host's pages as they are copied. Where the device's memory is the host's too, a
  /// layer is then never held twice.
  static DeviceBuffer moved_from(std::span<std::byte> host);

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return size_; }
  void download(void* host) const;

 private:
  /// Writes only the guards.
  void allocate(std::size_t bytes, Parts parts);

  std::shared_ptr<std::byte> data_;
  std::size_t size_ = 0;
  Parts parts_;
};

/// Gives the pages of a large run of host memory back to the system. Its contents are then lost.
void discard_pages(std::span<std::byte> host);

/// Whether a buffer freed since the last call had been written outside its bounds.
bool take_guard_fault();

}  // namespace runtime
