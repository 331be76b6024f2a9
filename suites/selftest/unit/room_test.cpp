#include "suites/harness/worker/room.hpp"

#include <map>
#include <string>

#include <gtest/gtest.h>

#include "references/base/files.hpp"

namespace qc {
namespace {

/// On a machine with 1,024,000 bytes available, and these files besides.
Index free_memory_with(std::map<std::string, std::string> files) {
  files["proc/meminfo"] = "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:    1000 kB\n";
  const TemporaryDirectory root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    write_file(root.path() / name, text);
  }
  return free_memory(root.path());
}

TEST(FreeMemory, IsWhatIsAvailableWhereNoGroupHasALimit) {
  EXPECT_EQ(
      free_memory_with({{"proc/self/cgroup", "0::/a\n"}, {"sys/fs/cgroup/a/memory.max", "max\n"}}),
      1'024'000);
}

TEST(FreeMemory, IsWhatTheTightestGroupLeavesBesideItsCachedFiles) {
  EXPECT_EQ(free_memory_with(
                {{"proc/self/cgroup", "0::/a/b\n"},
                 {"sys/fs/cgroup/a/b/memory.max", "9000\n"},
                 {"sys/fs/cgroup/a/memory.max", "5000\n"},
                 {"sys/fs/cgroup/a/memory.current", "4000\n"},
                 {"sys/fs/cgroup/a/memory.stat", "file 900\ninactive_file 200\nactive_file 30\n"}}),
            1230);
}

TEST(FreeMemory, ReadsTheGroupOfVersion1ThatAContainerHasAtTheTop) {
  EXPECT_EQ(free_memory_with({{"proc/self/cgroup", "4:memory:/docker/1\n"},
                              {"sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n"},
                              {"sys/fs/cgroup/memory/memory.usage_in_bytes", "4000\n"},
                              {"sys/fs/cgroup/memory/memory.stat",
                               "inactive_file 1\ntotal_inactive_file 200\n"}}),
            1200);
}

}  // namespace
}  // namespace qc
