#include "references/model/dense_layer.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "references/base/text.hpp"
#include "references/formats/layouts/decoder.hpp"
#include "references/formats/methods/method.hpp"

namespace qc {
namespace {

/// The modules that hold a language model's layers. Draft heads, talkers and vision towers number
/// their layers from 0 too.
constexpr std::string_view kLanguageModelParts =
    "model language_model text_model thinker llm backbone transformer decoder";
/// Names of linear modules that do not have the word "proj".
constexpr std::string_view kOtherProjections =
    "w1 w2 w3 wq wk wv wo wqkv fc1 fc2 dense query_key_value dense_h_to_4h dense_4h_to_h "
    "input_linear output_linear";
/// Tensors of the key-value cache, which some writers put under a projection.
constexpr std::string_view kCacheScales = "k_scale v_scale output_scale";

}  // namespace

std::optional<Index> language_layer_of(std::string_view name) {
  const std::vector<std::string_view> path = split(name, '.');
  const auto layers = std::ranges::find_if_not(
      path, [](std::string_view part) { return lists(kLanguageModelParts, part); });
  if (path.end() - layers < 2 || !lists("layers blocks", *layers)) return std::nullopt;
  const std::string_view number = layers[1];
  Index layer = 0;
  const auto [stop, error] = std::from_chars(number.begin(), number.end(), layer);
  return error == std::errc() && stop == number.end() ? std::optional(layer) : std::nullopt;
}

DType float_type_of(const Checkpoint& checkpoint) {
  const JsonView named = checkpoint.dtype_name();
  const std::string name = named.text_or("bfloat16");
  try {
    return activation_type(name);
  } catch (const InputError& error) {
    throw InputError(named.file(), error.what());
  }
}

std::vector<std::string> dense_modules_in(const Checkpoint& checkpoint) {
  std::set<std::string> modules;
  for (const std::string& name : checkpoint.names_starting_with("")) {
    if (!language_layer_of(name) || name.find(".experts.") != std::string::npos) continue;
    std::vector<std::string_view> path = split(name, '.');
    path.pop_back();
    const auto module = std::ranges::find_if(path, [](std::string_view part) {
      return std::ranges::count(split(part, '_'), "proj") != 0 || lists(kOtherProjections, part);
    });
    if (module != path.end()) modules.emplace(name.data(), std::to_address(module->end()));
  }
  return {modules.begin(), modules.end()};
}

DenseModule::DenseModule(const Checkpoint& checkpoint, const std::string& name) {
  require_known_settings(checkpoint.quantization_config());
  const StoredModule module(checkpoint, name);
  const DecodedModule decoded = decode_module(module);
  scheme = decoded.scheme;
  layer.weights = decoded.weights;
  if (scheme.has_static_activations()) input_scale = input_scale_of(module, scheme);
  if (module.has("bias")) {
    const Tensor bias =
        module.tensor("bias", module.tensor("bias").dtype(), {layer.weights->rows()});
    for (Index row = 0; row < bias.size(); ++row) layer.bias.push_back(bias.at(row));
  }

  const std::vector<std::string> read = tensors_read(module, scheme);
  for (const std::string& tensor : checkpoint.names_starting_with(name + ".")) {
    const std::string suffix = tensor.substr(name.size() + 1);
    if (lists(kCacheScales, suffix)) continue;
    if (suffix != "bias" && std::ranges::count(read, tensor) == 0)
      checkpoint.reject(tensor, "is part of a linear module, and what it does is not supported");
    tensors.emplace(suffix, checkpoint.tensor(tensor));
  }
}

}  // namespace qc
