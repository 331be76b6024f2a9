#include "suites/tools/audit/values/module_data.hpp"

namespace qc::audit {
namespace {

/// A decoder's name for the tensor. A stacked projection's "_scale_inv" is its "weight_scale_inv".
std::string suffix_of(const StoredTensor& tensor) {
  const std::string& ending = tensor.ending;
  if (ending.empty()) return "weight";
  const bool drops_weight = (ending.starts_with("_scale") && ending != "_scales") ||
                            ending == "_global_scale" || ending == "_zero_point";
  return drops_weight ? "weight" + ending : ending.substr(1);
}

/// The experts that the module's tensors stack. 0 if they stack none.
Index experts_stacked_in(const Module& module, const ModelSpec& architecture) {
  const StoredTensor* weights = module.weights();
  if (weights == nullptr) return module.name().ends_with("experts") ? architecture.experts() : 0;
  const Shape& shape = weights->header->shape;
  const bool is_named_so = module.name().find("expert") != std::string::npos ||
                           module.name().find("moe") != std::string::npos;
  return shape.size() > 2 && is_named_so ? shape.front() : 0;
}

/// Whether the tensors that the module has are of the scheme's types and sizes. Where they are
/// not, another check says so, and their values cannot be held to the scheme.
bool fits(const Module& module, const Scheme& scheme, const std::optional<MatrixSize>& size,
          const Slice& slice) {
  const auto specs = decoder_of(scheme.layout).tensors(scheme, size.value_or(MatrixSize{}));
  if (module.stored.find(specs.front().suffix) != module.weights()) return false;
  return std::ranges::all_of(specs, [&](const TensorSpec& spec) {
    const StoredTensor* tensor = module.stored.find(spec.suffix);
    if (tensor == nullptr) return true;
    const std::optional<DType> dtype = tensor->header->dtype;
    const std::optional<Shape> shape = slice.shape_of(spec.suffix);
    if (!dtype || !shape || std::ranges::count(spec.dtypes, *dtype) == 0) return false;
    const bool is_scalar = !spec.shapes.empty() && spec.shapes.front().empty();
    return !size || is_scalar || spec.admits(*dtype, *shape);
  });
}

void find_scheme(ModuleData& data) {
  if (data.module.storage != Storage::kPacked) return;
  for (const Rule* rule : data.module.decision.rules) {
    if (!rule->scheme || rule->fp4_experts) continue;
    for (const bool transposed : {false, true}) {
      const Slice slice(data.module, *rule->scheme, transposed);
      const std::optional<MatrixSize> size = slice.size();
      if (!fits(data.module, *rule->scheme, size, slice)) continue;
      data.scheme = &*rule->scheme;
      data.experts = slice.experts();
      if (!transposed && data.experts <= kMostExperts) data.size = size;
      return;
    }
  }
}

bool has_exponents_for_scales(const ModuleData& data) {
  if (data.scheme != nullptr) return data.scheme->weights.scale == ScaleType::kE8m0;
  return std::ranges::any_of(data.module.decision.rules, [](const Rule* rule) {
    return rule->fp4_experts || (rule->scheme && rule->scheme->weights.scale == ScaleType::kE8m0);
  });
}

/// Beside the tensors of a known scheme, another table of scales, zero points or groups means
/// nothing.
TensorUse use_in(const ModuleData& data, const StoredTensor& tensor, std::string_view suffix) {
  using enum TensorUse;
  const TensorUse use = use_of(suffix);
  if (data.scheme == nullptr || (use != kScales && use != kZeroPoints && use != kGroupIndex))
    return use;
  const bool is_read = std::ranges::any_of(
      decoder_of(data.scheme->layout).tensors(*data.scheme, {}),
      [&](const TensorSpec& spec) { return data.module.stored.find(spec.suffix) == &tensor; });
  return is_read ? use : kOther;
}

}  // namespace

const TensorData* ModuleData::find(TensorUse use) const {
  const auto found = std::ranges::find(tensors, use, &TensorData::use);
  return found == tensors.end() ? nullptr : &*found;
}

const std::filesystem::path* readable_file_of(const Module& module, const StoredTensor& tensor,
                                              const WeightFiles& files) {
  return tensor.header->dtype ? files.file_of(module.name() + tensor.ending) : nullptr;
}

ModuleData ModuleReader::read(const Module& module) {
  ModuleData data{.module = module, .experts = experts_stacked_in(module, model_.architecture)};
  find_scheme(data);
  const StoredTensor* weights = module.weights();
  const Index experts = data.experts;
  for (const StoredTensor& stored : module.stored.tensors) {
    const std::filesystem::path* path = readable_file_of(module, stored, files_);
    const TensorHeader& header = *stored.header;
    if (path == nullptr || header.bytes.count == 0) continue;
    if (std::exchange(open_path_, path) != path) open_file_ = std::make_shared<InputFile>(*path);
    if (&stored == weights) data.weights_at = data.tensors.size();

    TensorData& tensor = data.tensors.emplace_back();
    tensor.name = suffix_of(stored);
    tensor.shape = header.shape;
    tensor.stacked = !header.shape.empty() && header.shape[0] == experts && experts <= kMostExperts;
    tensor.tallies.resize(tensor.stacked ? experts : 1);
    tensor.use = use_in(data, stored, tensor.name);
    tensor.dtype = *header.dtype;
    if (tensor.use == TensorUse::kScales && tensor.dtype == DType::kU8 &&
        has_exponents_for_scales(data)) {
      tensor.dtype = DType::kF8E8M0;
    }
    tensor.file = open_file_;
    tensor.bytes = header.bytes;
    tally(tensor);
  }
  return data;
}

void ModuleReader::tally(TensorData& tensor) {
  for (Index expert = 0; Tally& tally : tensor.tallies) {
    tensor.read(tensor.bytes_of(expert++), [&](std::span<const std::byte> piece) {
      tensor.zero_run.add(std::ssize(piece), tally.add(tensor.dtype, piece));
      progress_.advance(std::ssize(piece));
    });
  }
}

}  // namespace qc::audit
