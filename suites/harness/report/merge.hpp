#pragma once

#include <filesystem>
#include <vector>

#include "suites/harness/report/run_report.hpp"

namespace qc {

/// The report of a whole run, from at least one of its shards' JSON files. A shard that is missing
/// or incomplete is the report's error. Throws InputError if they are not shards of one run.
RunReport merge_shards(const std::vector<std::filesystem::path>& files);

}  // namespace qc
