#include "suites/harness/worker/room.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <system_error>

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "references/base/cgroup.hpp"
#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "suites/harness/worker/interruption.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

constexpr Index kUnlimited = std::numeric_limits<Index>::max();

/// Where one version of cgroups keeps its figures of memory.
struct CgroupVersion {
  const char* limit;
  const char* usage;
  /// Of the lines of memory.stat that count the groups below too.
  std::string_view prefix;
};
constexpr auto kCgroupVersions = std::to_array<CgroupVersion>({
    {"memory.max", "memory.current", ""},
    {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
});

/// The number that follows `name` at the start of a line of the file.
std::optional<Index> number_in(const fs::path& file, std::string_view name = "") {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    Index number = 0;
    if (line.starts_with(name) && std::istringstream(line.substr(name.size())) >> number)
      return number;
  }
  return std::nullopt;
}

Index free_in_cgroup(const fs::path& group, const CgroupVersion& version) {
  const std::optional<Index> limit = number_in(group / version.limit);
  if (!limit) return kUnlimited;
  Index used = number_in(group / version.usage).value_or(0);
  // Cached files count as used, and give way to whatever needs the memory.
  for (const char* cache : {"active_file ", "inactive_file "})
    used -= number_in(group / "memory.stat", std::string(version.prefix) + cache).value_or(0);
  return *limit - std::clamp<Index>(used, 0, *limit);
}

std::string gigabytes(Index bytes) {
  return fmt::format("{:.2f} GB", static_cast<double>(bytes) / 1e9);
}

/// A lock on it is a Turn. The system drops that of a process that dies.
std::optional<Descriptor> shared_file;

}  // namespace

Index free_memory(const fs::path& root) {
  const std::optional<Index> kilobytes = number_in(root / "proc/meminfo", "MemAvailable:");
  Index bytes = kilobytes ? *kilobytes * 1024 : kUnlimited;
  for (const fs::path& group : cgroup_folders("memory", root)) {
    for (const CgroupVersion& version : kCgroupVersions)
      bytes = std::min(bytes, free_in_cgroup(group, version));
  }
  return bytes;
}

void require_room(const Room& needed) {
  const fs::path folder = fs::temp_directory_path();
  struct statfs system{};
  const bool in_memory = ::statfs(folder.c_str(), &system) == 0 && system.f_type == TMPFS_MAGIC;
  const Index memory = needed.memory + (in_memory ? needed.disk : 0);
  const Index memory_free = free_memory();
  // A tmpfs with no limit of its own gives its size as 0.
  const auto disk_free = in_memory && system.f_blocks == 0
                             ? memory_free
                             : static_cast<Index>(fs::space(folder).available);
  if (memory <= memory_free && needed.disk <= disk_free) return;

  std::string message =
      fmt::format("this machine has no room for a case that needs {} of memory ({} is free)",
                  gigabytes(memory), gigabytes(memory_free));
  if (needed.disk != 0) {
    message += fmt::format(" and {} under TMPDIR ({} is free)", gigabytes(needed.disk),
                           gigabytes(disk_free));
    if (in_memory) message += ". TMPDIR is a tmpfs, so its files count as memory too";
  }
  throw InputError(message);
}

bool runs_on_cpu(const Declaration& declaration) {
  const std::string backend = declaration.text("backend");
  return declaration.text("architecture") == "cpu" || backend == "host" || backend == "interpreter";
}

void share_room() {
  if (shared_file) return;
  Descriptor file(::memfd_create("quantcheck-turn", MFD_CLOEXEC));
  if (file.number() < 0) throw std::system_error(errno, std::generic_category(), "starting jobs");
  shared_file = std::move(file);
}

bool room_is_shared() {
  return shared_file.has_value();
}

Turn::Turn() {
  while (shared_file && ::lockf(shared_file->number(), F_LOCK, 0) != 0 && errno == EINTR)
    throw_if_interrupted();
}

Turn::~Turn() {
  if (shared_file) std::ignore = ::lockf(shared_file->number(), F_ULOCK, 0);
}

}  // namespace qc
