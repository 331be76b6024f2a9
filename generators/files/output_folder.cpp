#include "generators/files/output_folder.hpp"

#include <map>
#include <set>
#include <string>

#include "generators/model/answers.hpp"
#include "generators/space/random.hpp"
#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "references/base/json.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifest = "expected/files.json";
constexpr const char* kManifestFormat = "quantcheck-generated-files";

/// The files that the folder's manifest lists, and that nobody has changed since.
std::set<fs::path> unchanged_generated_files(const fs::path& folder) {
  if (!is_taken(folder / kManifest)) return {};
  const JsonView manifest = JsonView::read(folder / kManifest);
  if (manifest["format"].text_or("") != kManifestFormat) return {};
  std::set<fs::path> names{kManifest};
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(folder)) {
    const fs::path name = file.path().lexically_relative(folder);
    const JsonView digest = manifest["digests"][name.string()];
    if (digest.present() && !file.is_symlink() && digest.text() == digest_of(contents_of(file)))
      names.insert(name);
  }
  return names;
}

/// By name, with their manifest.
std::map<fs::path, std::string> files_under(const fs::path& source) {
  std::map<fs::path, std::string> files;
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(source)) {
    if (file.is_regular_file()) files[file.path().lexically_relative(source)] = contents_of(file);
  }
  Json digests = Json::object();
  for (const auto& [name, bytes] : files) digests[name.string()] = digest_of(bytes);
  files[kManifest] =
      pretty(Json{{"format", kManifestFormat}, {"version", 1}, {"digests", digests}});
  return files;
}

}  // namespace

void replace_generated_files(const fs::path& folder, const fs::path& source,
                             const std::vector<fs::path>& inputs) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw InputError(folder, "cannot be made a folder: " + error.message());
  // A mistyped --out must not add a second model to a real one.
  if (!fs::is_empty(folder) && !is_taken(folder / kExpectedOutputs) &&
      !is_taken(folder / kManifest))
    throw InputError(folder, "is not empty, and was not written by quantcheck generate");

  const std::set<fs::path> earlier = unchanged_generated_files(folder);
  const std::map<fs::path, std::string> files = files_under(source);
  for (const fs::path& name : earlier) require_not_an_input(folder / name, inputs);
  for (const auto& [name, bytes] : files) {
    if (!is_taken(folder / name) || earlier.contains(name) || holds(folder / name, bytes)) continue;
    throw InputError(folder / name,
                     "is not as quantcheck generate left it, so it is not replaced; move it, or "
                     "give --out another folder");
  }

  for (const fs::path& name : earlier) {
    if (!files.contains(name)) fs::remove(folder / name);
  }
  for (const auto& [name, bytes] : files) {
    fs::create_directories((folder / name).parent_path());
    if (!holds(folder / name, bytes)) write_file(folder / name, bytes);
  }
}

}  // namespace qc
