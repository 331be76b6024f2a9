// The members of Model that tell how large a module's matrix is, and a rank's share of it.

#include <algorithm>

#include <fmt/core.h>

#include "suites/tools/audit/model.hpp"

namespace qc::audit {

const PlannedLinear* Model::planned(const Module& module) const {
  const std::optional<LayerPath> path = layer_path_of(module.name());
  if (!path || module.place.region != Region::kText || path->stack != main_stack ||
      path->number >= std::ssize(plan.layers))
    return nullptr;
  const LayerPlan& layer = plan.layers[path->number];
  const std::string_view projection = usual_name(last_segment(path->rest));
  const std::string_view block = parent_of(path->rest);
  if (module.place.of_experts) return layer.find(Block::kExpert, projection);
  if (mentions(block, "share")) return layer.find(Block::kShared, projection);
  // What lies deeper than a block of the layer is some other module's part.
  if (mentions(block, ".")) return nullptr;
  for (const Block kind : {Block::kAttention, Block::kRecurrent, Block::kDense}) {
    if (kind == Block::kDense && mentions(block, "att")) break;
    if (const PlannedLinear* found = layer.find(kind, projection)) return found;
  }
  return nullptr;
}

std::optional<MatrixSize> Model::usual_size(const Module& module) const {
  const PlannedLinear* linear = planned(module);
  if (linear == nullptr || linear->outputs == 0 || linear->inputs == 0) return std::nullopt;
  return MatrixSize{linear->outputs, linear->inputs};
}

std::optional<MatrixSize> Model::size_of(const Module& module) const {
  if (evidence != Evidence::kHeaders) return usual_size(module);
  static const Scheme plain;
  const bool is_packed = module.storage == Storage::kPacked;
  if (const Outline* outline = module.outline(); outline != nullptr && is_packed) {
    const Shape& codes = module.weights()->header->shape;
    return codes.size() < 2 ? std::nullopt : std::optional(outline->size_of(codes));
  }
  const Scheme* scheme = is_packed ? module.scheme() : &plain;
  if (scheme == nullptr) return std::nullopt;
  const Slice slice(module, *scheme);
  // Some architectures stack their experts inputs first, and only the hidden size tells.
  const auto has_hidden = [&](const std::optional<MatrixSize>& size) {
    return size && (module.place.split == Split::kInputs ? size->rows : size->cols) ==
                       architecture.hidden();
  };
  const std::optional<MatrixSize> size = slice.size();
  if (slice.experts() == 0 || has_hidden(size)) return size;
  const std::optional<MatrixSize> transposed = Slice(module, *scheme, true).size();
  return has_hidden(transposed) ? transposed : size;
}

RankNeed Model::need_of(const Module& module, MatrixSize size, MatrixSize unit) const {
  const Place& place = module.place;
  const bool by_inputs = place.split == Split::kInputs;
  RankNeed need{place.of_experts ? RankNeed::Over::kRanksOfAnExpert : RankNeed::Over::kTensorRanks,
                by_inputs ? size.cols : size.rows,
                (by_inputs ? unit.cols : unit.rows) * place.parts};
  if (place.split != Split::kKeyValueHeads) return need;
  // With more ranks than key-value heads, each head is copied to several.
  need.most_pieces = architecture.key_value_heads();
  if (planned(module) == nullptr) return need;
  const std::vector<HeadCount>& heads = plan.layers[layer_path_of(module.name())->number].heads;
  const auto copied = std::ranges::find(heads, true, &HeadCount::may_be_copied);
  need.most_pieces = copied == heads.end() ? 0 : copied->count;
  return need;
}

Index Model::pieces_of(const Module& module) const {
  if (module.place.split == Split::kUnknown || module.place.split == Split::kNothing) return 1;
  return need_of(module, {}, {}).pieces(ranks);
}

std::optional<MatrixSize> Model::share_of(const Module& module, MatrixSize size) const {
  const bool by_inputs = module.place.split == Split::kInputs;
  Index& split = by_inputs ? size.cols : size.rows;
  const Index pieces = pieces_of(module) * (pieces_of(module) > 1 ? module.place.parts : 1);
  if (split % pieces != 0) return std::nullopt;
  split /= pieces;
  return size;
}

std::string Model::describe_share(const Module& module) const {
  std::string text = fmt::format("At --tp {}", ranks.tp);
  if (ranks.ep > 1 && module.place.of_experts) text += fmt::format(" --ep {}", ranks.ep);
  if (module.place.parts > 1 && pieces_of(module) > 1) {
    text += fmt::format(", for each of its {} parts,", module.place.parts);
  }
  return text;
}

}  // namespace qc::audit
