#include "suites/tools/audit/model.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "suites/tools/audit/assumed_modules.hpp"

namespace qc::audit {
namespace {

/// Past this a decoder's arithmetic could overflow, and only an empty tensor can claim it.
constexpr Index kLargestExtent = Index{1} << 40;

/// The names that layouts give to their codes, other than "weight".
const std::set<std::string>& code_suffixes() {
  static const std::set<std::string> suffixes = [] {
    std::set<std::string> all;
    for (const Decoder& decoder : decoders()) {
      all.insert(decoder.tensors({decoder.id, {.bits = 4}}, {}).front().suffix);
    }
    all.erase("weight");
    return all;
  }();
  return suffixes;
}

Storage storage_of(const Module& module) {
  const StoredTensor* weights = module.weights();
  if (weights == nullptr) return Storage::kNothing;
  if (weights != module.stored.find("weight")) return Storage::kPacked;
  if (!weights->header) {
    const bool scaled = std::ranges::any_of(module.stored.tensors, [](const StoredTensor& tensor) {
      const std::string& ending = tensor.ending;
      return ending.starts_with(".weight_scale") || ending.starts_with("_scale") ||
             ending.starts_with("_weight_scale") || ending == ".scale" ||
             ending.starts_with(".weight.") || ending == ".SCB" || ending == ".scales" ||
             ending == ".qscale_weight";
    });
    return scaled ? Storage::kPacked : Storage::kFloat;
  }
  const std::optional<DType> dtype = weights->header->dtype;
  return dtype && is_float(*dtype) && qc::size_of(*dtype) > 1 ? Storage::kFloat : Storage::kPacked;
}

/// A shape overrules a name: "patch_embed.proj" is a convolution, and a router that has a tensor
/// of its own beside its weight is no Linear.
Role refined_role(const Module& module) {
  const Role role = module.place.role;
  if (module.storage != Storage::kFloat) return role;
  if (role == Role::kRouter && module.stored.find("e_score_correction_bias") != nullptr) {
    return Role::kOther;
  }
  const std::optional<TensorHeader>& header = module.weights()->header;
  if (!header) {
    const bool embeds_patches = module.name().find("patch_emb") != std::string::npos;
    return role == Role::kUnknown || embeds_patches ? Role::kOther : role;
  }
  const std::size_t rank = header->shape.size();
  return rank == 2 || (rank == 3 && role == Role::kProjection) ? role : Role::kOther;
}

std::string_view class_of(const Module& module) {
  if (module.place.role == Role::kEmbedding) return "Embedding";
  return module.place.may_be_linear() || module.storage == Storage::kPacked ? "Linear" : "";
}

Decision decide(ModuleSelection& selection, const std::string& name, const Place& place,
                std::string_view class_name) {
  const auto spellings =
      selection.entries.empty() ? std::vector<std::string>() : spellings_of(name, place);
  return selection.decide(spellings, class_name, place.role == Role::kHead, place.of_experts);
}

/// Lists name bare parameters too, such as a router's e_score_correction_bias.
void count_uses_by_parameters(const Module& module, ModuleSelection& selection) {
  if (module.storage == Storage::kPacked || module.place.role == Role::kProjection) return;
  for (const StoredTensor& tensor : module.stored.tensors) {
    decide(selection, module.name() + tensor.ending, {.region = module.place.region}, "");
  }
}

/// Mistral and DeepSeek have their own names for scales, which engines map for those models alone.
void read_publishers_suffixes(Module& module, const ModelSpec& architecture) {
  if (!module.name().starts_with("layers.") && architecture.has_usual_layers()) return;
  for (StoredTensor& tensor : module.stored.tensors) {
    if (tensor.ending == ".qscale_weight") tensor.stands_for = "weight_scale";
    if (tensor.ending == ".qscale_act") tensor.stands_for = "input_scale";
    if (tensor.ending == ".scale" && module.storage == Storage::kPacked)
      tensor.stands_for = "weight_scale_inv";
  }
}

std::string overruled_settings_of(const ModelConfig& config) {
  if (config.stands_alone() || !config.quantization().present()) return "";
  for (const std::string_view name : sidecar_names()) {
    if (!std::filesystem::exists(config.directory() / name)) continue;
    const JsonView settings = JsonView::read(config.directory() / name);
    const std::string method = settings.is_object() ? implied_method(flattened(settings)) : "";
    if (!method.empty() && method != implied_method(config.quantization()))
      return std::string(name);
  }
  return "";
}

std::string largest_stack(const std::vector<Module>& modules) {
  std::map<std::string_view, Index> sizes{{"", 0}};
  for (const Module& module : modules) {
    const std::optional<LayerPath> path = layer_path_of(module.name());
    if (path && module.place.region == Region::kText) ++sizes[path->stack];
  }
  return std::string(
      std::ranges::max_element(sizes, {}, [](const auto& stack) { return stack.second; })->first);
}

std::string name_of_ending(const std::string& ending) {
  return ending.empty() ? "weight" : ending.substr(1);
}

}  // namespace

const Scheme* Module::scheme() const {
  if (!decision.quantizes() || !decision.rules.front()->scheme) return nullptr;
  return &*decision.rules.front()->scheme;
}

const Outline* Module::outline() const {
  if (!decision.quantizes() || !decision.rules.front()->outline) return nullptr;
  return &*decision.rules.front()->outline;
}

const StoredTensor* Module::weights() const {
  for (const std::string& suffix : code_suffixes()) {
    if (const StoredTensor* codes = stored.find(suffix)) return codes;
  }
  return stored.find("weight");
}

bool Module::has_lost_its_codes() const {
  if (storage != Storage::kNothing || scheme() == nullptr) return false;
  // AWQ also keeps "scales" for an activation function, which has no weight.
  if (place.role == Role::kUnknown || place.role == Role::kOther) return false;
  return std::ranges::any_of(
      decoder_of(scheme()->layout).tensors(*scheme(), {}),
      [&](const TensorSpec& spec) { return stored.find(spec.suffix) != nullptr; });
}

Model::Model(const ModelConfig& config, Ranks asked, Findings& findings)
    : architecture(config),
      plan(architecture),
      selection(config, [&](std::string note) { findings.not_checked(std::move(note)); }),
      ranks(asked),
      root(config.root()),
      overruled_settings(overruled_settings_of(config)) {
  Inventory inventory = take_inventory(config, findings);
  evidence = inventory.evidence;
  if (evidence == Evidence::kConfig) {
    for (std::string& name : assumed_modules(architecture, plan, selection))
      inventory.modules.push_back({std::move(name)});
  }
  const bool describes_model = !architecture.id().empty() || architecture.layers() > 0;
  if (!config.quantization().present() && !describes_model) {
    findings.not_checked(
        "The JSON is no model's config: it has no model_type, no number of layers and no "
        "quantization settings. Nothing is checked against it.");
  } else if (!config.quantization().present() && inventory.modules.empty()) {
    findings.not_checked(
        "The config has no quantization settings, and its modules are not known, so there is "
        "nothing to check.");
  } else if (!architecture.has_usual_layers()) {
    findings.note_limit(fmt::format(
        "The architecture {} is not known, so {}.",
        architecture.id().empty() ? "is not stated, and" : compact(architecture.id()),
        evidence == Evidence::kConfig
            ? "its modules are taken to be the usual ones for the config's sizes"
            : "which modules are linear, fused and split is inferred from their names"));
  }

  modules.reserve(inventory.modules.size());
  for (StoredTensors& stored : inventory.modules) {
    Module& module = modules.emplace_back(Module{std::move(stored)});
    module.place = place_of(module.name(), architecture.draft_layers());
    module.place.renamed |= architecture.is_multimodal();
    module.storage = storage_of(module);
    module.place.role = refined_role(module);
    read_publishers_suffixes(module, architecture);
    module.decision = decide(selection, module.name(), module.place, class_of(module));
    count_uses_by_parameters(module, selection);
  }
  main_stack = largest_stack(modules);
}

Slice::Slice(const Module& module, const Scheme& scheme, bool transposed)
    : module_(module), scheme_(scheme), transposed_(transposed) {
  const StoredTensor* weights = module.weights();
  if (weights == nullptr || !weights->header) return;
  const Shape& shape = weights->header->shape;
  // Every layout's codes have at least two dimensions, so most modules need no more than this.
  if (shape.size() <= 2) return;
  const TensorSpec codes = decoder_of(scheme.layout).tensors(scheme, {}).front();
  if (shape.size() == codes.shapes.front().size() + 1) experts_ = shape.front();
}

std::optional<Shape> Slice::shape_of(std::string_view suffix) const {
  const StoredTensor* tensor = module_.stored.find(suffix);
  if (tensor == nullptr || !tensor->header) return std::nullopt;
  Shape shape = tensor->header->shape;
  if (std::ranges::any_of(shape, [](Index extent) { return extent > kLargestExtent; })) {
    return std::nullopt;
  }
  if (experts_ == 0) return shape;
  // One scalar may serve all the experts.
  if (shape.size() <= 1 && element_count(shape) == 1) return shape;
  if (shape.front() != experts_) return std::nullopt;
  shape.erase(shape.begin());
  if (transposed_ && shape.size() == 2) std::swap(shape[0], shape[1]);
  return shape;
}

std::optional<MatrixSize> Slice::size() const {
  return decoder_of(scheme_.layout).size(scheme_, [&](std::string_view suffix) {
    return shape_of(suffix);
  });
}

std::string describe(const StoredTensor& tensor) {
  if (!tensor.header) return name_of_ending(tensor.ending) + " is in the index";
  const std::optional<DType> dtype = tensor.header->dtype;
  return fmt::format("{} is {} {}", name_of_ending(tensor.ending),
                     dtype ? name_of(*dtype) : "of an unknown type",
                     to_string(tensor.header->shape));
}

std::string describe(const TensorSpec& spec) {
  const bool any_float = spec.dtypes.size() > 1 && std::ranges::all_of(spec.dtypes, is_float);
  const std::string type(any_float ? "float" : name_of(spec.dtypes.front()));
  return spec.shapes.empty() ? type : type + " " + to_string(spec.shapes.front());
}

}  // namespace qc::audit
