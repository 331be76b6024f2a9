#include "references/model/stored_experts.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "references/base/input_error.hpp"
#include "references/base/text.hpp"

namespace qc {
namespace {

struct Naming {
  Projections names;
  /// In one matrix for both, the rows of gate and up alternate.
  bool interleaved = false;
  bool down_inputs_first = false;

  bool fused() const { return names[0] == names[1]; }
};

/// A checkpoint has the first of these whose gate it has, or whose up if it needs no gate.
constexpr auto kNamings = std::to_array<Naming>({
    {kProjections},
    {kMixtralProjections},
    {{"linear_gate", "up_proj", "down_proj"}},
    {kFusedProjections},
    {{"input_linear", "input_linear", "output_linear"}},
    {{"fc1", "fc1", "fc2"}},
    {.names = {"w13_weight", "w13_weight", "w2_weight"}, .interleaved = true},
    {.names = {"shared_w13_weight", "shared_w13_weight", "shared_w2_weight"}, .interleaved = true},
    {.names = {"mlp.w1", "mlp.v1", "mlp.w2"}, .down_inputs_first = true},
});

/// Where a group of experts may lie. "{}" in a prefix stands for an expert's number.
struct Place {
  std::string prefix;
  bool stacked = false;
};

std::string name_in(const std::string& prefix, Index expert, std::string_view projection) {
  return fmt::format(fmt::runtime(prefix), expert).append(projection);
}

void require_size(const StoredBlock& block, std::string_view name, const WeightMatrix& matrix,
                  MatrixSize wanted) {
  if (MatrixSize{matrix.rows(), matrix.cols()} == wanted) return;
  throw InputError(block.checkpoint().directory(),
                   fmt::format("{} is [{}, {}], and should be [{}, {}]", block.full_name(name),
                               matrix.rows(), matrix.cols(), wanted.rows, wanted.cols));
}

/// Reads one group of experts, routed or shared.
class Reader {
 public:
  Reader(StoredBlock& block, const BlockSpec& spec, const Activation& activation, Index count)
      : block_(block), spec_(spec), activation_(activation), count_(count) {}

  /// If no place has them, the first names in the first place are those that are missing.
  bool find(const std::vector<Place>& places) {
    for (const Place& place : places) {
      for (const Naming& naming : kNamings) {
        if (!has(place, naming, activation_.gated() ? 0 : 1)) continue;
        if (!activation_.gated() && has(place, naming, 0)) spec_.reject_gate();
        choose(place, naming);
        return true;
      }
    }
    choose(places.front(), kNamings.front());
    return false;
  }

  /// With `biases`, a stack must have them, and a module may.
  StoredExperts read(std::optional<Index> hidden, bool biases) && {
    biases_ = biases;
    for (Index expert = 0; expert < count_; ++expert) {
      result_.experts.push_back(naming_.fused() ? read_fused(expert) : read_separate(expert));
      result_.experts.back().activation = activation_;
      require_sizes(expert, hidden.value_or(result_.experts.front().hidden()));
    }
    return std::move(result_);
  }

 private:
  bool has(const Place& place, const Naming& naming, std::size_t projection) const {
    const std::string name = name_in(place.prefix, 0, naming.names[projection]);
    // The tensors of a quantized stack have no dot before their suffix.
    return block_.has(name) ||
           !block_.checkpoint().names_starting_with(block_.full_name(name) + "_").empty();
  }

  void choose(const Place& place, const Naming& naming) {
    naming_ = naming;
    naming_.interleaved |= spec_.family().is_gpt_oss();
    result_ = {.prefix = place.prefix, .names = naming.names, .stacked = place.stacked};
  }

  Linear projection(Index expert, std::size_t which, bool inputs_first) {
    const std::string name = result_.name_of(expert, which);
    const DecodedModule decoded =
        result_.stacked ? block_.slice(name, expert, count_, inputs_first) : block_.matrix(name);
    if (!std::exchange(has_scheme_, true)) result_.scheme = decoded.scheme;
    result_.uniform = result_.uniform && decoded.scheme == result_.scheme;
    result_.quantizes_activations |= decoded.scheme.activations.has_value();

    Linear layer{decoded.weights};
    const Index rows = layer.weights->rows();
    if (biases_ && result_.stacked) {
      const std::vector<double> all = block_.values(name + "_bias", count_ * rows);
      layer.bias.assign(all.begin() + expert * rows, all.begin() + (expert + 1) * rows);
    } else if (biases_ && block_.has(name + ".bias")) {
      layer.bias = block_.values(name + ".bias", rows);
    }
    return layer;
  }

  Expert read_separate(Index expert) {
    const bool inputs_first = spec_.has(BlockFeature::kNormedExperts);
    const Linear first = projection(expert, activation_.gated() ? 0 : 1, inputs_first);
    return {first, activation_.gated() ? projection(expert, 1, inputs_first) : first,
            projection(expert, 2, inputs_first || naming_.down_inputs_first)};
  }

  bool is_inputs_first() {
    if (!result_.stacked) return false;
    const SharedWeights both = block_.slice(result_.name_of(0, 0), 0, count_).weights;
    const SharedWeights down = block_.slice(result_.name_of(0, 2), 0, count_).weights;
    return are_inputs_first({both->rows(), both->cols()}, {down->rows(), down->cols()});
  }

  Expert read_fused(Index expert) {
    if (expert == 0) inputs_first_ = is_inputs_first();
    const Linear both = projection(expert, 0, inputs_first_);
    const Index units = both.weights->rows() / 2;
    if (both.weights->rows() % 2 != 0) {
      block_.checkpoint().reject(block_.full_name(result_.name_of(expert, 0)),
                                 "has an odd number of outputs");
    }
    const Index step = naming_.interleaved ? 2 : 1;
    const auto half = [&](Index first) {
      Linear layer{some_rows(both.weights, {first, units}, step)};
      for (Index unit = 0; unit < units && !both.bias.empty(); ++unit)
        layer.bias.push_back(both.bias[first + unit * step]);
      return layer;
    };
    return {half(0), half(naming_.interleaved ? 1 : units), projection(expert, 2, inputs_first_)};
  }

  void require_sizes(Index number, Index hidden) const {
    const Expert& expert = result_.experts[number];
    const Index width = result_.experts.front().gate.weights->rows();
    require_size(block_, result_.name_of(number, activation_.gated() ? 0 : 1), *expert.gate.weights,
                 {width, hidden});
    require_size(block_, result_.name_of(number, 1), *expert.up.weights, {width, hidden});
    require_size(block_, result_.name_of(number, 2), *expert.down.weights, {hidden, width});
  }

  StoredBlock& block_;
  const BlockSpec& spec_;
  Activation activation_;
  Index count_;
  Naming naming_;
  bool biases_ = false;
  bool inputs_first_ = false;
  bool has_scheme_ = false;
  StoredExperts result_;
};

}  // namespace

std::string StoredExperts::name_of(Index expert, std::size_t projection) const {
  return name_in(prefix, expert, names[projection]);
}

StoredExperts read_routed_experts(StoredBlock& block, const BlockSpec& spec,
                                  const Activation& activation) {
  Reader reader(block, spec, activation, spec.experts());
  reader.find({{"experts.{}."}, {"experts.", true}, {"", true}});
  return std::move(reader).read(spec.latent_size() != 0 ? spec.latent_size() : spec.hidden(),
                                spec.has(BlockFeature::kBiases));
}

std::vector<Expert> read_shared_experts(StoredBlock& block, const BlockSpec& spec, Index hidden) {
  const Index stacked = spec.routed_shared_experts();
  std::vector<Place> places;
  for (const std::string_view module : split(kSharedModules, ' '))
    places.push_back({fmt::format("{}.", module), stacked != 0});
  places.push_back({"shared_"});
  Reader reader(block, spec, spec.shared_activation(), std::max<Index>(stacked, 1));
  if (!reader.find(places)) {
    throw InputError(
        block.checkpoint().directory(),
        fmt::format("the config gives {} a shared expert, and it has no tensors of one",
                    block.name()));
  }
  return std::move(reader).read(hidden, stacked == 0).experts;
}

Linear read_linear(StoredBlock& block, std::string_view name, MatrixSize size) {
  Linear layer{block.matrix(name).weights};
  require_size(block, name, *layer.weights, size);
  return layer;
}

bool are_inputs_first(MatrixSize gate_up, MatrixSize down) {
  return gate_up.cols == 2 * down.rows && gate_up.rows == down.cols;
}

}  // namespace qc
