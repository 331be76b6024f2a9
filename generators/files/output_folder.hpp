// The folder that `generate` fills, in which a user may keep files of their own.
#pragma once

#include <filesystem>
#include <vector>

namespace qc {

/// Makes `folder` hold the files under `source`, in place of those that the last call wrote there.
/// Any other file stays. Throws InputError, with nothing changed, if that would replace one of the
/// `inputs` or a file that was not written so, or if the folder holds others and never had ours.
void replace_generated_files(const std::filesystem::path& folder,
                             const std::filesystem::path& source,
                             const std::vector<std::filesystem::path>& inputs);

}  // namespace qc
