#include "suites/harness/worker/arena.hpp"

#include <cerrno>
#include <memory>
#include <system_error>

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace qc {
namespace {

void check(bool succeeded) {
  if (!succeeded)
    throw std::system_error(errno, std::generic_category(), "shared memory for tensors");
}

}  // namespace

Arena::~Arena() {
  if (!mapped_.empty()) ::munmap(mapped_.data(), mapped_.size());
}

void Arena::reserve(Index bytes) const {
  if (bytes > file_size()) check(::ftruncate(descriptor_, bytes) == 0);
}

std::span<std::byte> Arena::map() {
  const auto size = static_cast<std::size_t>(file_size());
  if (size == mapped_.size()) return mapped_;
  void* address = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  check(address != MAP_FAILED);
  if (!mapped_.empty()) ::munmap(mapped_.data(), mapped_.size());
  return mapped_ = {static_cast<std::byte*>(address), size};
}

Index Arena::file_size() const {
  struct stat status{};
  check(::fstat(descriptor_, &status) == 0);
  return status.st_size;
}

void discard_pages(std::span<std::byte> memory) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  void* first = memory.data();
  std::size_t bytes = memory.size();
  if (std::align(page, page, first, bytes) != nullptr)
    check(::madvise(first, bytes / page * page, MADV_REMOVE) == 0);
}

}  // namespace qc
