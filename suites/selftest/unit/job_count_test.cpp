#include "suites/harness/run/jobs/job_count.hpp"

#include <filesystem>

#include <gtest/gtest.h>

#include "references/base/cgroup.hpp"
#include "references/base/files.hpp"

namespace qc {
namespace {

/// A machine's root folder, with only the files that a test adds.
class Machine : public testing::Test {
 protected:
  const std::filesystem::path& root() const { return root_.path(); }
  void add(const std::string& file, std::string_view text = "") const {
    std::filesystem::create_directories((root() / file).parent_path());
    write_file(root() / file, text);
  }

 private:
  TemporaryDirectory root_;
};

TEST_F(Machine, HasTheLeastQuotaOfItsGroupAndThoseAbove) {
  EXPECT_EQ(processor_quota(root()), std::nullopt);
  add("proc/self/cgroup", "0::/pods/one\n");
  add("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  EXPECT_EQ(processor_quota(root()), std::nullopt);
  add("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  add("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(processor_quota(root()), 3);
}

TEST_F(Machine, HasTheQuotaOfAContainerUnderCgroupV1) {
  add("proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n");
  add("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  add("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(processor_quota(root()), std::nullopt);
  add("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(processor_quota(root()), 1);
}

TEST_F(Machine, HasAGpuOnlyIfOneCanCompute) {
  add("dev/dri/card0");
  EXPECT_FALSE(has_gpu(root()));
  for (const char* file : {"dev/kfd", "dev/nvidiactl", "dev/dri/renderD128"}) {
    add(file);
    EXPECT_TRUE(has_gpu(root())) << file;
    std::filesystem::remove(root() / file);
  }
}

TEST(JobCount, IsOneBesideAGpuUnlessTheCodeCannotUseIt) {
  const Index all = JobCount({}, {}, {}, false).most();
  EXPECT_EQ(JobCount({}, {.name = "mine.py"}, {}, false).most(), all);
  EXPECT_EQ(JobCount({}, {.name = "mine.py"}, {}, true).most(), 1);
  EXPECT_EQ(JobCount({}, {.name = "builtin-rocm"}, {}, true).most(), 1);
  EXPECT_EQ(JobCount({}, {.name = "builtin"}, {}, true).most(), all);
  EXPECT_EQ(JobCount({}, {.name = "mine.so", .emulate = "gfx942"}, {}, true).most(), all);
  EXPECT_EQ(JobCount(4, {.name = "mine.py"}, {}, true).settled(true), 4);
}

TEST(JobCount, IsOneForARealModel) {
  EXPECT_EQ(JobCount({}, {}, {.checkpoint = "model"}, false).most(), 1);
  EXPECT_EQ(JobCount({}, {}, {.shapes_from = "config.json"}, false).most(), 1);
}

TEST(JobCount, FallsAsWorkersGrow) {
  constexpr Index kGib = Index{1} << 30;
  EXPECT_EQ(jobs_in_memory(16 * kGib, 16 * kGib), 16);
  EXPECT_EQ(jobs_in_memory(16 * kGib, 20 * kGib), 16);
  EXPECT_EQ(jobs_in_memory(16 * kGib, 13 * kGib), 2);
  EXPECT_EQ(jobs_in_memory(kGib / 2, kGib / 4), 1);
}

}  // namespace
}  // namespace qc
