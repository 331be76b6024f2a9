// The limits that a container or a batch system sets through Linux's control groups.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "references/base/grid.hpp"

namespace qc {

/// The folders of this process's group and of those above it, whose limits all apply. They are
/// those of cgroup v2, and those of a controller such as "memory" in v1. Some may not exist.
std::vector<std::filesystem::path> cgroup_folders(std::string_view controller,
                                                  const std::filesystem::path& root = "/");

/// The cores' worth of processor time that this process may use, rounded up, if that is limited.
std::optional<Index> processor_quota(const std::filesystem::path& root = "/");

}  // namespace qc
