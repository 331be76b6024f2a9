#include "references/base/cgroup.hpp"

#include <algorithm>
#include <fstream>
#include <string>

#include "references/base/text.hpp"

namespace qc {

namespace fs = std::filesystem;

std::vector<fs::path> cgroup_folders(std::string_view controller, const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is NUMBER:CONTROLLERS:GROUP, and that of v2 names no controller.
  for (std::string number, names, group; std::getline(groups, number, ':') &&
                                         std::getline(groups, names, ':') &&
                                         std::getline(groups, group);) {
    if (!names.empty() && std::ranges::count(split(names, ','), controller) == 0) continue;
    // A container may have its own group mounted here, whatever the line calls it.
    folders.push_back(root / "sys/fs/cgroup" / (names.empty() ? "" : controller));
    for (const fs::path& part : fs::path(group).relative_path())
      folders.push_back(folders.back() / part);
  }
  return folders;
}

std::optional<Index> processor_quota(const fs::path& root) {
  std::optional<Index> least;
  for (const fs::path& folder : cgroup_folders("cpu", root)) {
    // Where there is no limit, the quota is "max" in v2 and -1 in v1.
    Index quota = 0;
    Index period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) continue;
    const Index cores = ceil_div(quota, period);
    least = std::min(least.value_or(cores), cores);
  }
  return least;
}

}  // namespace qc
