#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "references/base/limits.hpp"
#include "references/formats/layouts/config_schemes.hpp"
#include "references/formats/methods/method.hpp"
#include "references/formats/methods/rotations.hpp"
#include "references/model/model_spec.hpp"
#include "references/model/stored_experts.hpp"
#include "suites/tools/audit/inventory.hpp"
#include "suites/tools/compare/catalog.hpp"
#include "suites/tools/compare/keys.hpp"
#include "suites/tools/compare/mapped_pages.hpp"

namespace qc::compare {
namespace {

/// A convolution's last dimension is too short for a row.
constexpr Index kShortestRow = 16;

/// An InputError's message without the file's name.
std::string cause_of(const InputError& error) {
  const std::string_view message = error.what();
  const std::size_t colon = message.find(": ");
  return std::string(colon == std::string_view::npos ? message : message.substr(colon + 2));
}

bool is_wide_float(const Tensor& tensor) {
  return is_float(tensor.dtype()) && size_of(tensor.dtype()) > 1;
}

/// Wider integers are indices, and a "bias" of bytes is a mask of attention.
bool holds_codes(const audit::StoredTensor& tensor) {
  const std::optional<DType> dtype = tensor.header->dtype;
  if (!dtype) return true;
  return tensor.header->shape.size() >= 2 && tensor.ending != kBias && dtype != DType::kBool &&
         size_of(*dtype) < (is_float(*dtype) ? 2 : 8);
}

bool is_stack(const std::string& module, const Shape& shape) {
  if (shape.size() < 3 || shape[0] > limits::kExperts || element_count(shape) == 0) return false;
  const std::string key = key_of(module);
  return std::ranges::count(kProjections, projection_of(key)) != 0 ||
         std::ranges::count(kFusedProjections, projection_of(key)) != 0;
}

std::vector<Index> group_map_of(const WeightMatrix& weights) {
  std::vector<Index> map(weights.cols());
  for (Index col = 0; Index& group : map) group = weights.group_of(col++);
  return map;
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : checkpoint_(std::make_shared<Checkpoint>(path)) {
    audit::Findings ignored;
    modules_ = audit::take_inventory(checkpoint_->config(), ignored).modules;
    // This opens every shard, so that threads only read the checkpoint.
    std::vector<Bytes> tensors;
    for (const audit::StoredTensors& stored : modules_) {
      for (const audit::StoredTensor& tensor : stored.tensors) {
        const std::string name = stored.module + tensor.ending;
        if (tensor.header && tensor.header->dtype && checkpoint_->contains(name))
          tensors.push_back(checkpoint_->tensor(name).bytes());
      }
    }
    // Without headers there are no shards, and this names the first.
    if (tensors.empty()) {
      for (const std::string& name : checkpoint_->names_starting_with(""))
        checkpoint_->tensor(name);
    }
    pages_ = std::make_shared<MappedPages>(std::move(tensors));
  }

  const Checkpoint& checkpoint() const { return *checkpoint_; }

  std::vector<Parameter> read() && {
    for (const audit::StoredTensors& stored : modules_) add_module(stored);
    return std::move(parameters_);
  }

 private:
  void add_module(const audit::StoredTensors& stored) {
    const audit::StoredTensor* weight = stored.find("weight");
    const auto codes = std::ranges::find_if(stored.tensors, holds_codes);
    const bool packed =
        codes != stored.tensors.end() && (weight == nullptr || holds_codes(*weight));
    const audit::StoredTensor* main = weight == nullptr && packed ? &*codes : weight;
    const bool stacked = main != nullptr && is_stack(stored.module, main->header->shape);
    std::vector<std::string> used;
    if (packed && !stacked) used = add_packed({*checkpoint_, stored.module}, stored.module, {});
    for (Index expert = 0; packed && stacked && expert < main->header->shape[0]; ++expert) {
      // The name of a stack's scales continues that of its weights.
      const std::string stack = stored.module + (main->ending == ".weight" ? ".weight" : "");
      used = add_packed({*checkpoint_, stack, expert}, stored.module, expert);
    }
    for (const audit::StoredTensor& tensor : stored.tensors) {
      const std::string name = stored.module + tensor.ending;
      const bool is_bias = &tensor == stored.find("bias");
      if (packed && !is_bias && (used.empty() || std::ranges::count(used, name) != 0)) continue;
      if (!tensor.header->dtype || !checkpoint_->contains(name)) continue;
      const bool is_own = is_bias || &tensor == weight;
      add_float(checkpoint_->tensor(name), is_own ? stored.module : name, is_bias,
                stacked && is_own);
    }
  }

  /// Adds a packed module. Gives the names of the tensors that it read, or none if it could not.
  std::vector<std::string> add_packed(const StoredModule& module, const std::string& name,
                                      std::optional<Index> expert) {
    Parameter& parameter = add({}, name, false, expert);
    try {
      const JsonView config = checkpoint_->quantization_config();
      if (!schemes_ && config.present()) schemes_.emplace(config);
      const DecodedModule decoded =
          schemes_ ? decode_packed_module(module, *schemes_) : decode_module(module);
      std::vector<Bytes> stored;
      for (const TensorSpec& spec : decoder_of(decoded.scheme.layout).tensors(decoded.scheme, {})) {
        if (module.has(spec.suffix)) stored.push_back(module.tensor(spec.suffix).bytes());
      }
      const auto decode = [owner = checkpoint_, module, scheme = decoded.scheme,
                           size = MatrixSize{decoded.weights->rows(), decoded.weights->cols()}] {
        return decoder_of(scheme.layout).decode(module, scheme, size);
      };
      parameter.precision = precision_of(decoded);
      if (!std::ranges::is_sorted(group_map_of(*decoded.weights)))
        parameter.precision.group_map = [decode] { return group_map_of(*decode()); };
      for (const Bytes bytes : stored) pages_->release(bytes);
      parameter.values = releasing(
          decoded_matrix(decoded.weights->rows(), decoded.weights->cols(), decode), pages_, stored);
      return tensors_read(module, decoded.scheme);
    } catch (const InputError& error) {
      parameter.unreadable = cause_of(error);
      return {};
    }
  }

  void add_float(const Tensor& tensor, const std::string& name, bool is_bias, bool stacked) {
    if (!is_wide_float(tensor) || tensor.size() == 0) return;
    stacked &= tensor.shape().size() > 1;
    const Index count = stacked ? tensor.shape()[0] : 1;
    const Shape shape(tensor.shape().begin() + (stacked ? 1 : 0), tensor.shape().end());
    const Index bytes = std::ssize(tensor.bytes()) / count;
    for (Index expert = 0; expert < count; ++expert) {
      const Tensor slice(
          tensor.dtype(), shape,
          std::shared_ptr<const std::byte>(checkpoint_, tensor.data() + expert * bytes));
      Parameter& added = add(float_parameter(slice), name, is_bias,
                             stacked ? std::optional(expert) : std::nullopt);
      added.values = releasing(std::move(added.values), pages_, {slice.bytes()});
    }
  }

  Parameter& add(Parameter parameter, const std::string& name, bool is_bias,
                 std::optional<Index> expert) {
    parameter.module = name;
    parameter.key = key_of(name).append(is_bias ? kBias : "");
    if (expert) {
      parameter.key = expert_key(parameter.key, *expert);
      parameter.part = fmt::format("expert {}", *expert);
    }
    return parameters_.emplace_back(std::move(parameter));
  }

  std::shared_ptr<const Checkpoint> checkpoint_;
  std::shared_ptr<const MappedPages> pages_;
  std::optional<ConfigSchemes> schemes_;
  std::vector<audit::StoredTensors> modules_;
  std::vector<Parameter> parameters_;
};

void transpose(Parameter& parameter) {
  parameter.values = transposed(std::move(parameter.values));
  parameter.precision.group_size = 0;
}

/// Transposes what is stored with the inputs first: some stacked experts, and GPT-2's float
/// projections.
void put_outputs_first(std::vector<Parameter>& parameters, bool is_gpt2) {
  std::map<std::string_view, Parameter*> by_key;
  for (Parameter& parameter : parameters) by_key[parameter.key] = &parameter;
  for (Parameter& parameter : parameters) {
    if (parameter.is_vector || !parameter.unreadable.empty()) continue;
    const std::string_view projection = projection_of(parameter.key);
    if (is_gpt2 && projection.starts_with("c_") && !parameter.precision.quantized)
      transpose(parameter);
    if (projection != "gate_up_proj" || parameter.part.empty()) continue;
    const auto down = by_key.find(sibling_of(parameter.key, "down_proj"));
    if (down != by_key.end() &&
        are_inputs_first({parameter.values.rows, parameter.values.cols},
                         {down->second->values.rows, down->second->values.cols})) {
      transpose(parameter);
      transpose(*down->second);
    }
  }
}

std::string unknown_setting_of(const JsonView& config) try {
  require_known_settings(config);
  if (!config.present()) return "";
  for (const JsonView& entry : scheme_entries(config)) {
    if (!scheme_of(config, entry)) entry.reject("asks for a scheme that is not supported");
  }
  return "";
} catch (const InputError& error) {
  return cause_of(error);
}

}  // namespace

Parameter float_parameter(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (shape.empty() || (shape.size() != 2 && std::ranges::max(shape) == tensor.size()))
    return {.values = tensor_matrix(tensor, 1), .is_vector = true};
  const Index cols = shape.back() < kShortestRow ? tensor.size() / shape.front() : shape.back();
  return {.values = tensor_matrix(tensor, cols)};
}

Catalog safetensors_catalog(const std::filesystem::path& path) {
  Reader reader(path);
  const ModelSpec spec(reader.checkpoint().config());
  const JsonView settings = reader.checkpoint().quantization_config();
  Catalog catalog{.inputs = {reader.checkpoint().directory()},
                  .heads = spec.heads(),
                  .key_value_heads = spec.key_value_heads(),
                  .ties_head = !spec.has_own_head(),
                  .interleaves_gate_up = spec.id() == "gpt_oss",
                  .rotation_sizes = declared_rotation(settings)};
  if (!catalog.rotation_sizes) catalog.unknown_setting = unknown_setting_of(settings);
  catalog.parameters = std::move(reader).read();
  put_outputs_first(catalog.parameters, spec.id() == "gpt2");
  return catalog;
}

}  // namespace qc::compare
