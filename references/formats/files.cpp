#include "references/formats/files.hpp"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "references/formats/input_error.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

InputError system_failure(const fs::path& path, const std::string& action) {
  return {path, "cannot be " + action + ": " + std::strerror(errno)};
}

bool write_all(const Descriptor& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.number(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

}  // namespace

MappedFile map_file(const fs::path& path) {
  // O_NONBLOCK, so that a named pipe is refused below instead of waited on.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number() < 0 || ::fstat(file.number(), &status) != 0) throw system_failure(path, "read");
  if (!S_ISREG(status.st_mode)) throw InputError(path, "is not a regular file");
  if (status.st_size == 0) throw InputError(path, "is empty");

  const auto size = static_cast<std::size_t>(status.st_size);
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) throw system_failure(path, "mapped");
  const auto unmap = [address, size](const std::byte*) { ::munmap(address, size); };
  MappedFile mapped{{static_cast<const std::byte*>(address), unmap}, size};

  if (mapped.text().starts_with("version https://git-lfs")) {
    throw InputError(path, "is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
  return mapped;
}

void write_file(const fs::path& path, const std::vector<std::span<const std::byte>>& parts) {
  const fs::path partial = path.string() + ".partial-" + std::to_string(::getpid());
  const Descriptor file(::open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  bool written = file.number() >= 0;
  for (const auto part : parts) written = written && write_all(file, part);
  if (written && ::rename(partial.c_str(), path.c_str()) == 0) return;

  const int cause = errno;
  ::unlink(partial.c_str());
  errno = cause;
  throw system_failure(path, "written");
}

void write_file(const fs::path& path, std::string_view text) {
  write_file(path, {std::as_bytes(std::span(text))});
}

TemporaryDirectory::TemporaryDirectory() {
  std::string name = fs::temp_directory_path() / "quantcheck-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw system_failure(name, "created");
  path_ = name;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

}  // namespace qc
