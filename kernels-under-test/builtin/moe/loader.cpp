#include "builtin/moe/loader.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <functional>

#include <quantcheck/mutation.hpp>

#include "builtin/loader/config.hpp"
#include "builtin/loader/json.hpp"
#include "builtin/moe/kernels.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::moe {
namespace {

LocalExperts local_experts(int total, Rank ep) {
  refuse_unless(total >= ep.count, "{} experts cannot fill {} ranks", total, ep.count);
  const auto first_of = [&](std::int64_t rank) {
    const std::int64_t spare = QC_MUTANT("moe-spare-experts-dropped") ? 0 : total % ep.count;
    return static_cast<int>(rank * (total / ep.count) + std::min(rank, spare));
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

Activation activation_in(const Json& config) {
  const Json model = get(config, "text_config", config);
  if (get(model, "model_type", "") == "gpt_oss")
    return {Activation::Kind::kGptOss, get(model, "swiglu_limit", 7.0F)};
  const char* limit = QC_MUTANT("swiglu-clamp-dropped") ? "gemm1_clamp_limit" : "swiglu_limit";
  const std::string name = get(
      model, "hidden_act", get(model, "hidden_activation", get(model, "mlp_hidden_act", "silu")));
  return activation_named(name, get(model, limit, 0.0F));
}

struct Projections {
  /// Gate and up, or up alone.
  std::vector<LoadedWeights> first;
  LoadedWeights down;
};

/// Gate, up and down.
using ProjectionNames = std::array<const char*, 3>;
constexpr ProjectionNames kProjections{"gate_proj", "up_proj", "down_proj"};
constexpr ProjectionNames kMixtralProjections{"w1", "w3", "w2"};

Projections read_projections(Activation activation, const ProjectionNames& names,
                             const std::function<LoadedWeights(const char*)>& read) {
  std::vector<LoadedWeights> first;
  if (activation.gated()) first.push_back(read(names[0]));
  first.push_back(read(names[1]));
  return {std::move(first), read(names[2])};
}

LoadedLayer assemble(LocalExperts experts, Rank tp, const std::function<Projections(int)>& read) {
  std::vector<LoadedWeights> w13;
  std::vector<LoadedWeights> w2;
  for (int expert = experts.first; expert < experts.first + experts.count; ++expert) {
    auto [first, down] = read(expert);
    for (LoadedWeights& projection : first) {
      projection = column_parallel(std::move(projection), tp);
      refuse_unless(projection.size_n() % kSizeMultiple == 0,
                    "N={} on a rank is not a multiple of {}", projection.size_n(), kSizeMultiple);
    }
    if (QC_MUTANT("gate-up-halves-swapped")) std::ranges::reverse(first);
    w13.push_back(fuse(first));
    w2.push_back(row_parallel(std::move(down), tp));
  }
  return {experts, stack_experts(std::move(w13)), stack_experts(std::move(w2))};
}

/// The experts of one block, such as "model.layers.0.mlp".
class ExpertSource {
 public:
  ExpertSource(const std::filesystem::path& directory, const std::string& block)
      : config_(directory),
        checkpoint_(directory),
        activation_(activation_in(Json::parse(std::ifstream(directory / "config.json")))),
        prefix_(block + ".experts."),
        stacked_(checkpoint_.has_name_starting_with(prefix_ + "gate_up_proj")),
        names_(checkpoint_.has_name_starting_with(prefix_ + "0.w1.") ? kMixtralProjections
                                                                     : kProjections) {
    refuse_unless(checkpoint_.has_name_starting_with(prefix_), "{} has no experts", block);
  }

  int experts() const { return config_.experts(); }
  Activation activation() const { return activation_; }

  Projections read(int expert) {
    return stacked_ ? read_slices(expert) : read_modules(prefix_ + std::to_string(expert));
  }

  /// The projections under a module's full name.
  Projections read_modules(const std::string& parent) {
    return read_projections(activation_, names_, [&](const char* projection) {
      const std::string module = fmt::format("{}.{}", parent, projection);
      return read_module(checkpoint_, module, config_.scheme_of(module));
    });
  }

  /// One quantization serves the experts of all ranks, so each static scale is their largest.
  void widen_input_scales(LoadedLayer& layer) {
    for (int expert = 0; expert < experts(); ++expert) {
      for (const char* projection : names_) {
        InputScale& scale = (projection == names_.back() ? layer.w2 : layer.w13).input_scale;
        scale = std::max(scale, read_input_scale(checkpoint_, module_of(expert, projection)));
      }
    }
  }

  Biases biases(LocalExperts local, Rank tp) {
    if (!is_gpt_oss()) return {};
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
    return {stack(w13), tp.index == 0 ? stack(w2) : HostTensor()};
  }

 private:
  std::string module_of(int expert, const char* projection) const {
    return fmt::format("{}{}.{}", prefix_, expert, projection);
  }

  /// Its gate and up rows alternate, and have biases.
  bool is_gpt_oss() const { return activation_.kind == Activation::Kind::kGptOss; }

  Projections read_slices(int expert) {
    const auto read_one = [&](const std::string& name) {
      return read_stacked(checkpoint_, prefix_ + name, expert, config_.scheme_of(prefix_ + name));
    };
    LoadedWeights both = read_one("gate_up_proj");
    LoadedWeights down = read_one("down_proj");
    // Some architectures store float experts with the inputs first.
    if (!both.scheme && both.size_k() == 2 * down.size_n() && both.size_n() == down.size_k()) {
      both.codes = transposed(both.codes);
      down.codes = transposed(down.codes);
    }
    const auto half = [&](int which) {
      if (!is_gpt_oss()) return column_parallel(both, {which, 2});
      return LoadedWeights{both.scheme, every_other_row(both.codes, which),
                           every_other_row(both.scales, which)};
    };
    return {{half(0), half(1)}, std::move(down)};
  }

  ModelConfig config_;
  Checkpoint checkpoint_;
  Activation activation_;
  std::string prefix_;
  bool stacked_;
  ProjectionNames names_;
};

}  // namespace

LoadedLayer load_layer(const std::filesystem::path& directory, const std::string& block, Rank tp,
                       Rank ep) {
  ExpertSource source(directory, block);
  LoadedLayer layer = assemble(local_experts(source.experts(), ep), tp,
                               [&](int expert) { return source.read(expert); });
  layer.biases = source.biases(layer.experts, tp);
  layer.activation = source.activation();
  if (ep.count > 1) source.widen_input_scales(layer);
  return layer;
}

LoadedLayer load_shared_expert(const std::filesystem::path& directory, const std::string& block,
                               const std::string& name) {
  ExpertSource source(directory, block);
  LoadedLayer layer = assemble(local_experts(1, {}), {},
                               [&](int) { return source.read_modules(block + "." + name); });
  layer.activation = source.activation();
  return layer;
}

LoadedLayer take_layer(TensorStore& tensors, const std::optional<Scheme>& scheme,
                       Activation activation) {
  const int experts = static_cast<int>(tensors.read("down_proj.codes").shape.at(0));
  LoadedLayer layer = assemble({0, experts, experts}, {}, [&](int expert) {
    return read_projections(activation, kProjections, [&](const char* projection) {
      return read_module(tensors, projection, scheme, expert);
    });
  });
  layer.activation = activation;
  return layer;
}

}  // namespace builtin::moe
