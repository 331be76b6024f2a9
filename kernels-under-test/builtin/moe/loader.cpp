#include "builtin/moe/loader.hpp"

#include <algorithm>
#include <array>
#include <fstream>

#include "builtin/loader/config.hpp"
#include "builtin/loader/json.hpp"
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

/// A tensor's even rows, or its odd ones.
HostTensor every_other_row(HostTensor tensor, int first) {
  if (tensor.empty()) return {};
  Shape shape = tensor.shape;
  shape[0] /= 2;
  tensor.shape = {shape[0], 2, element_count(shape) / shape[0]};
  HostTensor rows = part_of(tensor, 1, first, 2);
  rows.shape = shape;
  return rows;
}

/// Gate, up and down.
using Projections = std::array<LoadedWeights, 3>;

/// The experts of one block, such as "model.layers.0.mlp".
class ExpertSource {
 public:
  ExpertSource(const std::filesystem::path& directory, std::int64_t layer)
      : config_(directory), checkpoint_(directory) {
    std::string sample = checkpoint_.name_containing(fmt::format("layers.{}.mlp.experts.", layer));
    if (sample.empty())
      sample =
          checkpoint_.name_containing(fmt::format("layers.{}.block_sparse_moe.experts.", layer));
    refuse_unless(!sample.empty(), "layer {} has no experts under a known name", layer);
    prefix_ = sample.substr(0, sample.find(".experts.")) + ".experts.";
    stacked_ = !checkpoint_.name_containing(prefix_ + "gate_up_proj").empty();
    mixtral_ = !checkpoint_.name_containing(prefix_ + "0.w1.").empty();

    const Json model = Json::parse(std::ifstream(directory / "config.json"));
    if (get(model, "model_type", "") == "gpt_oss")
      gpt_oss_limit_ = get(model, "swiglu_limit", 7.0F);
  }

  int experts() const { return config_.experts(); }

  Projections read(int expert) {
    if (stacked_) return read_slices(expert);
    const auto read_one = [&](const char* projection) {
      const std::string module = fmt::format("{}{}.{}", prefix_, expert, projection);
      return read_module(checkpoint_, module, config_.scheme_of(module));
    };
    return {read_one(mixtral_ ? "w1" : "gate_proj"), read_one(mixtral_ ? "w3" : "up_proj"),
            read_one(mixtral_ ? "w2" : "down_proj")};
  }

  std::optional<GptOssTerms> gpt_oss_terms(LocalExperts local, Rank tp) {
    if (!gpt_oss_limit_) return std::nullopt;
    std::vector<HostTensor> w13;
    std::vector<HostTensor> w2;
    for (int expert = local.first; expert < local.first + local.count; ++expert) {
      const HostTensor both = checkpoint_.read(prefix_ + "gate_up_proj_bias", expert);
      const auto share = [&](int first) {
        return part_of(every_other_row(both, first), 0, tp.index, tp.count);
      };
      w13.push_back(stack({share(0), share(1)}));
      w13.back().shape = {element_count(w13.back().shape)};
      w2.push_back(checkpoint_.read(prefix_ + "down_proj_bias", expert));
    }
    return GptOssTerms{stack(w13), tp.index == 0 ? stack(w2) : HostTensor(), *gpt_oss_limit_};
  }

 private:
  Projections read_slices(int expert) {
    const auto read_one = [&](const std::string& name) {
      return read_stacked(checkpoint_, prefix_ + name, expert, config_.scheme_of(prefix_ + name));
    };
    LoadedWeights both = read_one("gate_up_proj");
    LoadedWeights down = read_one("down_proj");
    // Some architectures store float experts with the inputs first.
    if (!both.scheme && both.inputs() == 2 * down.outputs() && both.outputs() == down.inputs()) {
      both.codes = transposed(both.codes);
      down.codes = transposed(down.codes);
    }
    const auto half = [&](int which) {
      if (!gpt_oss_limit_) return column_parallel(both, {which, 2});
      return LoadedWeights{both.scheme, every_other_row(both.codes, which),
                           every_other_row(both.scales, which)};
    };
    return {half(0), half(1), std::move(down)};
  }

  ModelConfig config_;
  Checkpoint checkpoint_;
  std::string prefix_;
  bool stacked_ = false;
  bool mixtral_ = false;
  /// Only gpt-oss has one. Its gate and up rows alternate.
  std::optional<float> gpt_oss_limit_;
};

}  // namespace

LoadedLayer load_layer(const std::filesystem::path& directory, std::int64_t layer, Rank tp,
                       Rank ep) {
  ExpertSource source(directory, layer);
  const LocalExperts experts = local_experts(source.experts(), ep);
  std::vector<LoadedWeights> w13;
  std::vector<LoadedWeights> w2;
  for (int expert = experts.first; expert < experts.first + experts.count; ++expert) {
    auto [gate, up, down] = source.read(expert);
    gate = column_parallel(std::move(gate), tp);
    refuse_unless(gate.outputs() % kSizeMultiple == 0, "{} outputs a rank is not a multiple of {}",
                  gate.outputs(), kSizeMultiple);
    w13.push_back(fuse({std::move(gate), column_parallel(std::move(up), tp)}));
    w2.push_back(row_parallel(std::move(down), tp));
  }
  return {experts, stack_experts(std::move(w13)), stack_experts(std::move(w2)),
          source.gpt_oss_terms(experts, tp)};
}

}  // namespace builtin::moe
