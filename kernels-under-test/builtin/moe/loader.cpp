#include "builtin/moe/loader.hpp"

#include <algorithm>

#include "builtin/loader/config.hpp"
#include "builtin/moe/kernels.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::moe {
namespace {

LocalExperts local_experts(int total, Rank ep) {
  refuse_unless(total >= ep.count, "{} experts cannot fill {} ranks", total, ep.count);
  const auto first_of = [&](std::int64_t rank) {
    return static_cast<int>(rank * (total / ep.count) + std::min(rank, total % ep.count));
  };
  return {first_of(ep.index), first_of(ep.index + 1) - first_of(ep.index), total};
}

}  // namespace

LoadedLayer load_layer(const std::filesystem::path& directory, std::int64_t layer, Rank tp,
                       Rank ep) {
  const ModelConfig config(directory);
  Checkpoint checkpoint(directory);
  std::string sample = checkpoint.name_containing(fmt::format("layers.{}.mlp.experts.", layer));
  const bool mixtral = sample.empty();
  if (mixtral)
    sample = checkpoint.name_containing(fmt::format("layers.{}.block_sparse_moe.experts.", layer));
  refuse_unless(!sample.empty(), "layer {} has no experts under a known name", layer);
  const std::string block = sample.substr(0, sample.find(".experts."));

  const LocalExperts experts = local_experts(config.experts(), ep);
  std::vector<LoadedWeights> w13;
  std::vector<LoadedWeights> w2;
  for (int expert = experts.first; expert < experts.first + experts.count; ++expert) {
    const auto read = [&](const char* projection) {
      const std::string module = fmt::format("{}.experts.{}.{}", block, expert, projection);
      return read_module(checkpoint, module, config.scheme_of(module));
    };
    w13.push_back(fuse({column_parallel(read(mixtral ? "w1" : "gate_proj"), tp),
                        column_parallel(read(mixtral ? "w3" : "up_proj"), tp)}));
    refuse_unless(w13.back().outputs() / 2 % kSizeMultiple == 0,
                  "{} outputs a rank is not a multiple of {}", w13.back().outputs() / 2,
                  kSizeMultiple);
    w2.push_back(row_parallel(read(mixtral ? "w2" : "down_proj"), tp));
  }
  return {experts, stack_experts(std::move(w13)), stack_experts(std::move(w2))};
}

}  // namespace builtin::moe
