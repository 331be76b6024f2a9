#include "references/base/files.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "references/base/input_error.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

constexpr int kWriting = O_WRONLY | O_CLOEXEC;

InputError system_failure(const fs::path& path, const std::string& action) {
  return {path, "cannot be " + action + ": " + std::strerror(errno)};
}

bool write_all(const Descriptor& file, const std::vector<std::span<const std::byte>>& parts) {
  if (file.number() < 0) return false;
  for (std::span<const std::byte> bytes : parts) {
    while (!bytes.empty()) {
      const ssize_t written = ::write(file.number(), bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) bytes = bytes.subspan(written);
    }
  }
  return true;
}

/// While it lives, a request to stop waits, and passing the file size limit is an error rather
/// than a signal. So neither leaves half a file behind.
class HeldSignals {
 public:
  HeldSignals() : on_file_size_(std::signal(SIGXFSZ, SIG_IGN)) {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&held, signal);
    ::pthread_sigmask(SIG_BLOCK, &held, &mask_);
  }
  ~HeldSignals() {
    std::signal(SIGXFSZ, on_file_size_);
    ::pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;

 private:
  void (*on_file_size_)(int);
  sigset_t mask_{};
};

}  // namespace

// O_NONBLOCK, so that a named pipe is refused instead of waited on.
InputFile::InputFile(fs::path path)
    : path_(std::move(path)), file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (file_.number() < 0 || ::fstat(file_.number(), &status) != 0) {
    const InputError failure = system_failure(path_, "read");
    std::error_code ignored;
    if (!fs::is_symlink(path_, ignored) || fs::exists(path_, ignored)) throw InputError(failure);
    throw InputError(path_, "is a link to " + fs::read_symlink(path_, ignored).string() +
                                ", which does not exist");
  }
  if (!S_ISREG(status.st_mode)) throw InputError(path_, "is not a regular file");
  size_ = status.st_size;
  if (size_ == 0) throw InputError(path_, "is empty");

  constexpr std::string_view kLfsPointer = "version https://git-lfs";
  if (read({0, std::min(size_, std::ssize(kLfsPointer))}) == kLfsPointer) {
    throw InputError(path_, "is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
}

std::string InputFile::read(Range bytes) const {
  std::string text(bytes.count, '\0');
  for (Index done = 0; done < bytes.count;) {
    const ssize_t got =
        ::pread(file_.number(), &text[done], bytes.count - done, bytes.first + done);
    if (got == 0) throw InputError(path_, "is truncated");
    if (got < 0 && errno != EINTR) throw system_failure(path_, "read");
    if (got > 0) done += got;
  }
  return text;
}

MappedFile InputFile::map() const {
  const auto size = static_cast<std::size_t>(size_);
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_.number(), 0);
  if (address == MAP_FAILED) throw system_failure(path_, "mapped");
  const auto unmap = [address, size](const std::byte*) { ::munmap(address, size); };
  return {{static_cast<const std::byte*>(address), unmap}, size};
}

MappedFile map_file(const fs::path& path) {
  return InputFile(path).map();
}

void write_file(const fs::path& path, const std::vector<std::span<const std::byte>>& parts) {
  std::error_code ignored;
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
    // A device or a pipe is written to, never replaced.
    const Descriptor stream(::open(path.c_str(), kWriting));
    if (!write_all(stream, parts)) throw system_failure(path, "written");
    return;
  }
  const HeldSignals held;
  const fs::path partial = path.string() + ".partial-" + std::to_string(::getpid());
  // A file with no name goes with the process, even one that is killed. Not every file system has
  // those, and giving one a name needs /proc.
  Descriptor file(::open(fs::absolute(path).parent_path().c_str(), O_TMPFILE | kWriting, 0666));
  const std::string nameless = "/proc/self/fd/" + std::to_string(file.number());
  const bool named = ::access(nameless.c_str(), F_OK) != 0;
  ::unlink(partial.c_str());
  if (named) file = Descriptor(::open(partial.c_str(), O_CREAT | O_EXCL | kWriting, 0666));
  // NFS reports a full disk only on a flush, and closing a copy of the descriptor is one.
  if (write_all(file, parts) && ::close(::dup(file.number())) == 0 &&
      (named ||
       ::linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, partial.c_str(), AT_SYMLINK_FOLLOW) == 0) &&
      ::rename(partial.c_str(), path.c_str()) == 0) {
    return;
  }

  const int cause = errno;
  ::unlink(partial.c_str());
  errno = cause;
  throw system_failure(path, "written");
}

void write_file(const fs::path& path, std::string_view text) {
  write_file(path, {std::as_bytes(std::span(text))});
}

bool is_taken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::string contents_of(const fs::path& file) {
  const std::ifstream stream(file, std::ios::binary);
  if (!stream) throw InputError(file, "cannot be read");
  std::ostringstream contents;
  contents << stream.rdbuf();
  return std::move(contents).str();
}

bool holds(const fs::path& file, std::string_view bytes) {
  std::error_code ignored;
  return fs::file_size(file, ignored) == bytes.size() && contents_of(file) == bytes;
}

void require_not_an_input(const fs::path& output, const std::vector<fs::path>& inputs) {
  std::error_code ignored;
  if (!fs::is_regular_file(output, ignored)) return;
  const auto check = [&](const fs::path& input) {
    if (fs::equivalent(output, input, ignored))
      throw InputError(output, "is the input " + input.string() + ", which must not be replaced");
  };
  for (const fs::path& input : inputs) {
    check(input);
    if (!fs::is_directory(input, ignored)) continue;
    std::ranges::for_each(
        fs::recursive_directory_iterator(input, fs::directory_options::skip_permission_denied),
        check);
  }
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
