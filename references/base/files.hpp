#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/grid.hpp"

namespace qc {

/// A regular file, mapped read-only. It stays mapped while any copy of `data` lives.
struct MappedFile {
  std::shared_ptr<const std::byte> data;
  std::size_t size = 0;

  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
};

/// Throws InputError if the file cannot be read, or is a Git LFS pointer.
MappedFile map_file(const std::filesystem::path& path);

/// Replaces `path` with the parts, whole or not at all. Throws InputError.
void write_file(const std::filesystem::path& path,
                const std::vector<std::span<const std::byte>>& parts);
void write_file(const std::filesystem::path& path, std::string_view text);

/// Whether anything has that name, even a link that leads nowhere.
bool is_taken(const std::filesystem::path& path);
/// All that a regular file holds. Throws InputError.
std::string contents_of(const std::filesystem::path& file);
/// Whether it is a regular file with just these bytes.
bool holds(const std::filesystem::path& file, std::string_view bytes);

/// Throws InputError if `output` is one of the inputs, or a file in one that is a folder, by any
/// path or link. Empty inputs do not count.
void require_not_an_input(const std::filesystem::path& output,
                          const std::vector<std::filesystem::path>& inputs);

/// A new directory under the system's temporary one, removed with this object.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Owns a POSIX file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;

  int number() const { return number_; }

 private:
  int number_;
};

/// A regular file that is open for reading. Reading a part costs no address space for the rest.
class InputFile {
 public:
  /// Throws InputError if the file cannot be read, is empty, or is a Git LFS pointer.
  explicit InputFile(std::filesystem::path path);

  Index size() const { return size_; }
  std::string read(Range bytes) const;
  MappedFile map() const;

 private:
  std::filesystem::path path_;
  Descriptor file_;
  Index size_ = 0;
};

}  // namespace qc
