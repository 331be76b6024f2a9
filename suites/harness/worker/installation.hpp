// Where quantcheck's other files are. All are found from the running program, so a tree can move.
#pragma once

#include <filesystem>

namespace qc {

/// The worker and the plug-ins that come with quantcheck.
std::filesystem::path library_directory();
/// Bug records.
std::filesystem::path data_directory();

}  // namespace qc
