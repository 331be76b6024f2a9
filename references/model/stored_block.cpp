#include "references/model/stored_block.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>

#include <fmt/format.h>

#include "references/base/input_error.hpp"
#include "references/base/text.hpp"
#include "references/model/dense_layer.hpp"

namespace qc {
namespace {

/// The end of a block's name, and then how one of its routed experts' tensors goes on.
constexpr auto kMarks = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"", ".experts."},
    {".block_sparse_moe", ".input_linear."},
    {".mlp", ".input_linear."},
    {".moe", ".up_proj."},
    {".feed_forward", ".gate_kernel"},
});
/// Where the block has no module of its own, these of the layer's are its parts.
constexpr std::string_view kPartsInLayer = "experts gate router shared_experts";

/// The full names of the language model's blocks that have experts, by layer.
std::map<Index, std::set<std::string>> moe_blocks(const Checkpoint& checkpoint) {
  std::set<std::string> all;
  for (const std::string& name : checkpoint.names_starting_with("")) {
    for (const auto& [block, experts] : kMarks) {
      const std::size_t at = name.find(experts);
      if (at != std::string::npos && std::string_view(name).substr(0, at).ends_with(block))
        all.emplace(name, 0, at);
    }
  }
  // JetMoE's attention has experts too.
  std::erase_if(all, [](const std::string& block) { return block.ends_with(".self_attention"); });
  std::map<Index, std::set<std::string>> blocks;
  for (const std::string& block : all) {
    if (const std::optional<Index> layer = language_layer_of(block)) blocks[*layer].insert(block);
  }
  if (!blocks.empty() || all.empty()) return blocks;
  throw InputError(
      checkpoint.directory(),
      fmt::format("has experts in {}, but in no layer of a known language model", *all.begin()));
}

std::string block_of(const Checkpoint& checkpoint, Index layer) {
  const std::set<std::string> blocks = moe_blocks(checkpoint)[layer];
  if (blocks.size() == 1) return *blocks.begin();
  throw InputError(checkpoint.directory(),
                   blocks.empty()
                       ? fmt::format("layer {} has no experts; the layers with experts are {}",
                                     layer, to_string(StoredBlock::layers_in(checkpoint)))
                       : fmt::format("layer {} has experts in both {} and {}", layer,
                                     *blocks.begin(), *blocks.rbegin()));
}

/// One of `count` equal runs of a matrix's rows.
Tensor rows_of(const Tensor& matrix, Index which, Index count) {
  const std::byte* first = matrix.data() + which * (std::ssize(matrix.bytes()) / count);
  return {matrix.dtype(),
          {matrix.shape()[0] / count, matrix.shape()[1]},
          std::shared_ptr<const std::byte>(std::make_shared<Tensor>(matrix), first)};
}

}  // namespace

StoredBlock::StoredBlock(const Checkpoint& checkpoint, Index layer)
    : checkpoint_(checkpoint),
      name_(block_of(checkpoint, layer)),
      layer_(std::isdigit(static_cast<unsigned char>(name_.back())) != 0
                 ? name_
                 : name_.substr(0, name_.rfind('.'))) {}

std::vector<Index> StoredBlock::layers_in(const Checkpoint& checkpoint) {
  std::vector<Index> layers;
  for (const auto& [layer, block] : moe_blocks(checkpoint)) layers.push_back(layer);
  return layers;
}

std::string StoredBlock::full_name(std::string_view name) const {
  constexpr std::string_view kUp = "../";
  return name.starts_with(kUp) ? fmt::format("{}.{}", layer_, name.substr(kUp.size()))
                               : fmt::format("{}.{}", name_, name);
}

bool StoredBlock::has(std::string_view name) const {
  const std::string full = full_name(name);
  return checkpoint_.contains(full) || !checkpoint_.names_starting_with(full + ".").empty();
}

std::string_view StoredBlock::first_of(std::string_view names) const {
  const std::vector<std::string_view> all = split(names, ' ');
  const auto found = std::ranges::find_if(all, [&](std::string_view name) { return has(name); });
  return found == all.end() ? all.front() : *found;
}

DecodedModule StoredBlock::matrix(std::string_view name) {
  const std::string full = full_name(name);
  if (checkpoint_.contains(full)) {
    const Tensor bare = floats(full);
    if (bare.shape().size() != 2)
      checkpoint_.reject(full, fmt::format("is {}, and should be a matrix", bare.type_and_shape()));
    return {{}, transposed_float_weights(bare)};
  }
  const StoredModule module(checkpoint_, full);
  DecodedModule decoded = decode_module(module);
  for (std::string& tensor : tensors_read(module, decoded.scheme)) read_.insert(std::move(tensor));
  return decoded;
}

DecodedModule StoredBlock::slice(std::string_view name, Index expert, Index count,
                                 bool inputs_first) {
  std::string full = full_name(name);
  if (checkpoint_.contains(full + ".weight")) full += ".weight";
  const auto as_floats = inputs_first ? transposed_float_weights : float_weights;
  // DBRX stacks its experts along their rows.
  if (checkpoint_.contains(full) && checkpoint_.tensor(full).shape().size() == 2 &&
      checkpoint_.tensor(full).shape()[0] % count == 0)
    return {{}, as_floats(rows_of(floats(full), expert, count))};

  const StoredModule module(checkpoint_, full, expert);
  DecodedModule decoded = decode_module(module);
  for (std::string& tensor : tensors_read(module, decoded.scheme)) {
    const Tensor& stack = checkpoint_.tensor(tensor);
    if (stack.shape().empty() || stack.shape().front() != count) {
      checkpoint_.reject(tensor, fmt::format("is {}, but the config has {} experts",
                                             stack.type_and_shape(), count));
    }
    read_.insert(std::move(tensor));
  }
  if (inputs_first && decoded.scheme.quantized())
    module.reject("weight", "is quantized with its inputs first, which is not supported");
  if (inputs_first) decoded.weights = as_floats(module.tensor("weight"));
  return decoded;
}

std::vector<double> StoredBlock::values(std::string_view name, Index count) {
  const std::string full = full_name(name);
  const Tensor stored = floats(full);
  if (stored.size() != count) {
    checkpoint_.reject(full, fmt::format("is {}, and should have {}", stored.type_and_shape(),
                                         counted(count, "element")));
  }
  std::vector<double> result(count);
  for (Index i = 0; i < count; ++i) result[i] = stored.at(i);
  return result;
}

void StoredBlock::skip_empty(std::string_view name) {
  for (const std::string& tensor : checkpoint_.names_starting_with(full_name(name) + ".")) {
    if (checkpoint_.tensor(tensor).size() == 0) read_.insert(tensor);
  }
}

std::vector<std::string> StoredBlock::unread() const {
  std::vector<std::string> names = checkpoint_.names_starting_with(name_ + ".");
  std::erase_if(names, [&](const std::string& name) {
    return read_.contains(name) || (name_ == layer_ && !is_among(kPartsInLayer, name));
  });
  return names;
}

bool StoredBlock::is_among(std::string_view names, const std::string& tensor) const {
  return std::ranges::any_of(split(names, ' '), [&](std::string_view name) {
    return tensor == full_name(name) || tensor.starts_with(full_name(name) + ".");
  });
}

void StoredBlock::reject_unread(const std::string& tensor) const {
  checkpoint_.reject(tensor, "is part of the MoE block, and what it does is not supported");
}

Tensor StoredBlock::floats(const std::string& tensor) {
  const Tensor& stored = checkpoint_.tensor(tensor);
  if (!is_float(stored.dtype()) || std::ssize(stored.bytes()) < 2 * stored.size()) {
    checkpoint_.reject(tensor, fmt::format("is {}, and should be floats of 16 bits or more",
                                           stored.type_and_shape()));
  }
  read_.insert(tensor);
  return stored;
}

}  // namespace qc
