// Other ways to write the configs of each method, and near misses of them.

#include <functional>
#include <vector>

#include <nlohmann/json.hpp>

#include "generators/files/checkpoint_writer.hpp"
#include "generators/layouts/encoder.hpp"
#include "generators/methods/methods.hpp"
#include "references/base/files.hpp"
#include "references/formats/safetensors.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::string_view kQuantization = "quantization_config";
constexpr std::string_view kWeights = "model.safetensors";
constexpr Index kBlockRows = 128;

void edit_config(const fs::path& directory, const std::function<void(Json&)>& edit) {
  Json config = Json::parse(map_file(directory / "config.json").text());
  edit(config);
  write_file(directory / "config.json", config.dump(2));
}

void edit_tensors(const fs::path& directory, const std::function<void(TensorMap&)>& edit) {
  TensorMap tensors = read_safetensors(directory / kWeights);
  edit(tensors);
  write_safetensors(directory / kWeights, tensors);
}

void nest_in_text_config(const fs::path& directory) {
  edit_config(directory, [](Json& config) {
    config["text_config"][kQuantization] = config.at(kQuantization);
    config.erase(kQuantization);
  });
}

/// Puts a group of another width on each side of the true one. They match less closely than it.
void outrank_groups(const fs::path& directory, const Json& weaker, const Json& stronger) {
  edit_config(directory, [&](Json& config) {
    Json& groups = config[kQuantization]["config_groups"];
    Json right = groups.at("group_0");
    Json wrong = right;
    right["targets"] = stronger;
    wrong["targets"] = weaker;
    wrong["weights"]["num_bits"] = 8;
    groups = {{"group_0", wrong}, {"group_1", right}, {"group_2", wrong}};
  });
}

void target_by_pattern(const fs::path& directory) {
  outrank_groups(directory, Json::array({"Linear"}), Json::array({"re:.*_proj$"}));
}

void target_by_name(const fs::path& directory) {
  Json names = Json::array();
  for (const auto& [name, tensor] : read_safetensors(directory / kWeights)) {
    if (name.ends_with(".weight_packed")) names.push_back(name.substr(0, name.rfind('.')));
  }
  outrank_groups(directory, Json::array({"re:.*_proj$"}), names);
}

/// Moves Quark's scheme to an entry of a table, and leaves another as the global one.
void override_global(const fs::path& directory, const char* table, const char* entry) {
  edit_config(directory, [&](Json& config) {
    Json& quantization = config[kQuantization];
    quantization[table][entry] = quantization.at("global_quant_config");
    quantization["global_quant_config"]["weight"]["qscheme"] = "per_tensor";
  });
}

/// As compressed-tensors makes them, before any calibration.
void add_unfilled_group_maps(const fs::path& directory) {
  edit_tensors(directory, [](TensorMap& tensors) {
    for (const auto& [name, shape] : TensorMap(tensors)) {
      if (!name.ends_with(".weight_shape")) continue;
      tensors[name.substr(0, name.rfind('.')) + ".weight_g_idx"] = Tensor::generate(
          DType::kI32, {static_cast<Index>(shape.at(1))}, [](Index) { return -1; });
    }
  });
}

/// Gives each row of a block its own copy of the block's scale.
void repeat_block_scales(const fs::path& directory) {
  edit_tensors(directory, [](TensorMap& tensors) {
    for (auto& [name, scales] : tensors) {
      if (!name.ends_with(".weight_scale_inv")) continue;
      const Grid<double> blocks = scales.to_grid();
      const Index cols = blocks.cols();
      scales = Tensor::generate(scales.dtype(), {blocks.rows() * kBlockRows, cols},
                                [&](Index i) { return blocks(i / cols / kBlockRows, i % cols); });
    }
  });
}

void remove_group_maps(const fs::path& directory) {
  edit_tensors(directory, [](TensorMap& tensors) {
    std::erase_if(tensors, [](const auto& tensor) { return tensor.first.ends_with(".g_idx"); });
  });
}

void leave_stray_file(const fs::path& directory) {
  write_file(directory / "consolidated.safetensors", "a download that was cut short");
}

void split_into_shards(const fs::path& directory) {
  write_shards(directory, read_safetensors(directory / kWeights), 2);
  fs::remove(directory / kWeights);
}

void shard_without_index(const fs::path& directory) {
  split_into_shards(directory);
  fs::remove(directory / "model.safetensors.index.json");
}

void shard_beside_stray_file(const fs::path& directory) {
  split_into_shards(directory);
  leave_stray_file(directory);
}

Scheme plainest(std::string_view layout) {
  return encoder_of(layout).schemes.front();
}

const Scheme kPacked{"compressed-tensors-int4", integers(4, 32)};
const Scheme kPackedInOrder{"compressed-tensors-int4", integers(4, 32), true};

}  // namespace

void ConfigVariant::apply_to(const fs::path& directory) const {
  edit_config(directory,
              [&](Json& config) { config[kQuantization].merge_patch(Json::parse(patch)); });
  if (rewrite != nullptr) rewrite(directory);
}

std::span<const ConfigVariant> equivalent_spellings() {
  static const std::vector<ConfigVariant> all{
      {"implied-groups", kPacked,
       R"({"config_groups": {"group_0": {"weights":
           {"type": null, "symmetric": null, "strategy": null, "actorder": null}}}})"},
      {"implied-channels",
       {"compressed-tensors-int8", integers(8, 0)},
       R"({"config_groups": {"group_0": {"weights":
           {"num_bits": null, "strategy": null, "group_size": -1}}}})"},
      {"implied-tensor",
       {"compressed-tensors-fp8", kFp8ByTensor},
       R"({"config_groups": {"group_0": {"weights": {"strategy": null, "group_size": null}}}})"},
      {"format-of-a-group", kPacked,
       R"({"format": "mixed-precision",
           "config_groups": {"group_0": {"format": "pack-quantized"}}})"},
      {"actorder-true", kPackedInOrder,
       R"({"config_groups": {"group_0": {"weights": {"actorder": true}}}})"},
      {"actorder-dynamic", kPackedInOrder,
       R"({"config_groups": {"group_0": {"weights": {"actorder": "dynamic"}}}})"},
      {"unfilled-group-map", kPacked,
       R"({"config_groups": {"group_0": {"weights": {"actorder": "group"}}}})",
       add_unfilled_group_maps},
      {"pattern-over-class", kPacked, "{}", target_by_pattern},
      {"name-over-pattern", kPacked, "{}", target_by_name},
      {"gptq-format-key", plainest("gptq-v2"),
       R"({"checkpoint_format": null, "format": "gptq_v2"})"},
      {"gptq-defaults", plainest("gptq-v1"),
       R"({"checkpoint_format": null, "sym": null, "desc_act": null})"},
      {"gptq-without-map", plainest("gptq-v1"), R"({"desc_act": null})", remove_group_maps},
      {"gptq-ordered-channels", {"gptq-v1", integers(4, 0)}, R"({"desc_act": true})"},
      {"awq-capitals", plainest("awq"), R"({"version": "GEMM"})"},
      {"awq-defaults", plainest("awq"), R"({"version": null, "zero_point": null})"},
      // The hidden size, which is all that the modules under test read, is then 128.
      {"awq-one-group", {"awq", integers(4, 128, false)}, R"({"group_size": -1})"},
      {"blocks-of-one-row", plainest("fp8-block"), R"({"weight_block_size": [1, 128]})",
       repeat_block_scales},
      {"quark-by-class", plainest("quark-fp8"), "{}",
       [](const fs::path& path) { override_global(path, "layer_type_quant_config", "Linear"); }},
      {"quark-by-glob", plainest("quark-fp8"), "{}",
       [](const fs::path& path) { override_global(path, "layer_quant_config", "*.layers.?.*"); }},
      {"modelopt-weight-only", plainest("modelopt-nvfp4"),
       R"({"quant_algo": "W4A16_NVFP4",
           "config_groups": {"group_0": {"input_activations": null}}})"},
      {"inside-text-config", kPacked, "{}", nest_in_text_config, "qwen3_vl"},
      {"shards-without-index", kPacked, "{}", shard_without_index},
      {"stray-file", kPacked, "{}", leave_stray_file},
      {"stray-file-beside-index", kPacked, "{}", shard_beside_stray_file},
  };
  return all;
}

std::span<const ConfigVariant> other_formats() {
  static const std::vector<ConfigVariant> all{
      {"an unknown method", kPacked, R"({"quant_method": "no-such-method"})"},
      {"sparse Marlin", kPacked, R"({"format": "marlin-24"})"},
      {"3-bit integers", kPacked,
       R"({"config_groups": {"group_0": {"weights": {"num_bits": 3}}}})"},
      {"integers with one scale", kPacked,
       R"({"config_groups": {"group_0": {"weights": {"strategy": "tensor", "group_size": null}}}})"},
      {"4-bit floats by channel", plainest("compressed-tensors-fp8"),
       R"({"config_groups": {"group_0": {"weights": {"num_bits": 4}}}})"},
      {"GPTQ packed for Marlin", plainest("gptq-v1"), R"({"checkpoint_format": "marlin"})"},
      {"1-bit GPTQ", plainest("gptq-v1"), R"({"bits": 1})"},
      {"5-bit GPTQ", plainest("gptq-v1"), R"({"bits": 5})"},
      {"AWQ packed for GEMV", plainest("awq"), R"({"version": "gemv"})"},
      {"8-bit AWQ", plainest("awq"), R"({"bits": 8})"},
      {"AWQ without zero points", plainest("awq"), R"({"zero_point": false})"},
      {"E5M2 weights", plainest("quark-fp8"),
       R"({"global_quant_config": {"weight": {"dtype": "fp8_e5m2"}}})"},
      {"FP8 in groups", plainest("quark-fp8"),
       R"({"global_quant_config": {"weight": {"qscheme": "per_group", "group_size": 32}}})"},
      {"FP4 in groups of 16", plainest("quark-mxfp4"),
       R"({"global_quant_config": {"weight": {"group_size": 16}}})"},
      {"FP4 with E4M3 scales", plainest("quark-mxfp4"),
       R"({"global_quant_config": {"weight": {"scale_format": "e4m3"}}})"},
      {"blocks of one dimension", plainest("fp8-block"), R"({"weight_block_size": [128]})"},
      {"blocks of no rows", plainest("fp8-block"), R"({"weight_block_size": [0, 128]})"},
      {"ModelOpt's AWQ", plainest("modelopt-nvfp4"), R"({"quant_algo": "W4A8_AWQ"})"},
  };
  return all;
}

}  // namespace qc
