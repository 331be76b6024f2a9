// The parts of an input: config.json, then any of the files that tools save beside it.

#include "references/base/files.hpp"
#include "references/model/model_spec.hpp"
#include "suites/selftest/fuzz/support.hpp"

namespace qc::fuzz {

void try_input(std::string_view input, const std::filesystem::path& folder) {
  for (const char* name : {"config.json", "quantize_config.json", "hf_quant_config.json"}) {
    if (const std::string_view text = take_part(input); !text.empty())
      write_file(folder / name, text);
  }
  const ModelConfig config(folder);
  // More modules take no other paths, and under the sanitizers the limit would take minutes.
  constexpr Index kMostModules = 200;
  const ModelSpec spec(config);
  if (spec.layers() * (3 * spec.experts() + 7) <= kMostModules) audit_model(config);
}

}  // namespace qc::fuzz
