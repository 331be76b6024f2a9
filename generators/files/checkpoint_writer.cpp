#include "generators/files/checkpoint_writer.hpp"

#include <fmt/core.h>

#include "references/base/files.hpp"
#include "references/formats/safetensors.hpp"

namespace qc {
namespace {

constexpr std::string_view kIndex = R"({{
  "metadata": {{
    "total_size": {}
  }},
  "weight_map": {{{}
  }}
}}
)";

}  // namespace

void write_checkpoint(const std::filesystem::path& directory, const Json& config,
                      const TensorMap& tensors, Index files) {
  std::filesystem::create_directories(directory);
  write_file(directory / "config.json", pretty(config));
  if (files == 1) {
    write_safetensors(directory / "model.safetensors", tensors);
  } else {
    write_shards(directory, tensors, files);
  }
}

void write_shards(const std::filesystem::path& directory, const TensorMap& tensors, Index files) {
  std::map<std::string, TensorMap> shards;
  // Written as text, since Json searches all of an object's keys for each one that is set.
  std::string weight_map;
  Index total_size = 0;
  for (Index position = 0; const auto& [name, tensor] : tensors) {
    const Index shard = position++ * files / std::ssize(tensors) + 1;
    const std::string file = fmt::format("model-{:05}-of-{:05}.safetensors", shard, files);
    shards[file].emplace(name, tensor);
    weight_map +=
        fmt::format("{}\n    {}: \"{}\"", weight_map.empty() ? "" : ",", compact(name), file);
    total_size += tensor.size_in_bytes();
  }
  for (const auto& [file, shard] : shards) write_safetensors(directory / file, shard);
  write_file(directory / "model.safetensors.index.json",
             fmt::format(kIndex, total_size, weight_map));
}

}  // namespace qc
