#include "references/base/files.hpp"

#include <csignal>
#include <iterator>

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/time.h>

namespace qc {
namespace {

/// The timer counts processor time, so it ends the process inside the write however busy the
/// machine is.
void die_while_writing(const std::filesystem::path& path) {
  const std::vector<std::byte> mebibyte(1 << 20);
  const std::vector<std::span<const std::byte>> parts(1024, mebibyte);
  const itimerval soon{.it_value = {.tv_usec = 10'000}};
  ::setitimer(ITIMER_PROF, &soon, nullptr);
  write_file(path, parts);
}

TEST(WriteFileDeathTest, LeavesOnlyTheOldFile) {
  const TemporaryDirectory folder;
  if (Descriptor(::open(folder.path().c_str(), O_TMPFILE | O_WRONLY, 0600)).number() < 0)
    GTEST_SKIP() << "this file system has no nameless files";
  write_file(folder.path() / "out", "old");
  EXPECT_EXIT(die_while_writing(folder.path() / "out"), testing::KilledBySignal(SIGPROF), "");
  EXPECT_EQ(map_file(folder.path() / "out").text(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

}  // namespace
}  // namespace qc
