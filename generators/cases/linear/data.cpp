#include "generators/cases/linear/data.hpp"

#include <algorithm>
#include <cmath>

#include "generators/files/checkpoint_writer.hpp"
#include "generators/layouts/global_scales.hpp"
#include "generators/weights/activations.hpp"
#include "generators/weights/exact.hpp"
#include "generators/weights/magnitudes.hpp"
#include "generators/weights/matrix_maker.hpp"

namespace qc {
namespace {

/// What static activations are calibrated for. Dense tokens overshoot it, and so need the clamp.
constexpr double kCalibratedRange = 2.5;
/// A probe sends batches until each input has been seen, or until it has sent this many.
constexpr Index kMostProbeBatches = 8;
/// A row's weights, each up to 4 times a doubled scale, leave 8 units of the exact count to the
/// bias.
constexpr SparseRows kExactRows{
    .per_row = kExactCount / 8 - 1, .largest = 4, .two_scales = true, .unit = 0x1p-5};
constexpr Index kLargestExactBias = 8;

Tensor off_ties(const Tensor& tokens, const Scheme& scheme, const InputScale& input_scale) {
  if (!scheme.activations) return tokens;
  return without_ties(tokens, Quantizer::of(*scheme.activations, input_scale));
}

Tensor raw_tokens(DType dtype, Index tokens, Index inputs, Random& random) {
  // Every token and every group has a magnitude of its own, so a neighbour's scale is clearly
  // wrong.
  constexpr Index kNarrowestGroup = 16;
  double of_token = 1;
  double of_group = 1;
  return Tensor::generate(dtype, {tokens, inputs}, [&](Index position) {
    if (position % inputs == 0) of_token = random.uniform(0.6, 1.2);
    if (position % inputs % kNarrowestGroup == 0) of_group = random.uniform(0.3, 1.6);
    return random.normal() * of_token * of_group;
  });
}

Tensor make_batch(const LinearCase& layer, Index tokens, Random random) {
  if (layer.data == LinearData::kExact) {
    return Tensor::generate(layer.dtype, {tokens, layer.k}, [&](Index) {
      return random.below(2) == 0 ? kExactInput : -kExactInput;
    });
  }
  Tensor values =
      times_power_of_two(raw_tokens(layer.dtype, tokens, layer.k, random), layer.exponents.input);
  if (layer.data == LinearData::kOutliers) {
    constexpr Index kLargeOutlier = 11;
    constexpr Index kSmallOutlier = 7;
    const Index exponent =
        may_limit_inputs(layer.scheme, kLargeOutlier) ? kSmallOutlier : kLargeOutlier;
    values = with_outliers(values, power_of_two(static_cast<int>(exponent)),
                           Random(layer.seed).fork("outliers"));
  }
  return off_ties(values, layer.scheme, make_input_scale(layer));
}

std::vector<Tensor> probe_batches(const LinearCase& layer) {
  Random random = Random(layer.seed).fork("probes");
  const std::vector<Index> order = random.permutation(layer.k);
  std::vector<Tensor> batches(std::min(ceil_div(layer.k, layer.m), kMostProbeBatches));
  for (Index probe = 0; Tensor& batch : batches) {
    Grid<double> one_hot(layer.m, layer.k);
    // Each rank of a row-parallel layer needs an input of its own.
    const Index on_rank = layer.k / layer.k_parts();
    for (Index token = 0; token < layer.m; ++token, ++probe) {
      for (Index col = order[probe % layer.k] % on_rank; col < layer.k; col += on_rank)
        one_hot(token, col) = random.uniform(1, 2) * (random.below(2) == 0 ? 1 : -1);
    }
    batch =
        off_ties(Tensor::from_grid(layer.dtype, one_hot), layer.scheme, make_input_scale(layer));
  }
  return batches;
}

Json llama_config(const LinearCase& layer) {
  const bool down = layer.module == LinearModule::kDown;
  const StoredLinear last = layer.shards().back();
  // Each rank holds one head of keys and values, and two of queries.
  return {{"architectures", Json::array({"LlamaForCausalLM"})},
          {"model_type", "llama"},
          {"dtype", name_of(layer.dtype)},
          {"hidden_act", "silu"},
          {"hidden_size", down ? last.rows : last.cols},
          {"intermediate_size", down ? last.cols : last.rows},
          {"num_hidden_layers", 2},
          {"num_attention_heads", 2 * layer.tp},
          {"num_key_value_heads", layer.tp},
          {"head_dim", std::max<Index>(last.rows / layer.tp, 1)},
          {"attention_bias", layer.bias},
          {"mlp_bias", layer.bias}};
}

}  // namespace

TensorMap QuantizedLinear::tensors(const InputScale& input_scale, DType dtype) const {
  TensorMap stored = encode_module(*weights, input_scale, dtype);
  if (!bias.empty())
    stored["bias"] =
        Tensor::generate(dtype, {std::ssize(bias)}, [&](Index row) { return bias[row]; });
  return stored;
}

std::vector<QuantizedLinear> make_shards(const LinearCase& layer) {
  Random biases = Random(layer.seed).fork("biases");
  Random patterns = Random(layer.seed).fork("patterns");
  MatrixMaker maker(layer.scheme, layer.dtype, Random(layer.seed).fork("layer"));
  const auto random_matrix = [&](const StoredLinear& shard) {
    if (layer.data == LinearData::kExact)
      return sparse_matrix(layer.scheme, layer.dtype, shard.rows, shard.cols, kExactRows,
                           Random(static_cast<Index>(patterns.bits())));
    if (layer.data == LinearData::kExtreme) return maker.extreme(shard.rows, shard.cols);
    QuantizedMatrix matrix = maker.dense(shard.rows, shard.cols);
    if (layer.data == LinearData::kOutliers)
      add_zero_groups(matrix, layer.dtype, patterns.fork(shard.name));
    if (layer.data == LinearData::kSignedScales)
      negate_some_scales(matrix, patterns.fork(shard.name));
    multiply_weights(matrix, layer.exponents.weights, layer.dtype);
    return matrix;
  };
  const auto random_bias = [&] {
    if (layer.data == LinearData::kExact)
      return kExactInput * kExactRows.unit *
             static_cast<double>(biases.below(2 * kLargestExactBias + 1) - kLargestExactBias);
    const auto exponent = static_cast<int>(layer.exponents.input + layer.exponents.weights);
    return round_to(layer.dtype, biases.normal() * power_of_two(exponent));
  };
  std::vector<QuantizedLinear> shards;
  for (const StoredLinear& shard : layer.shards()) {
    QuantizedMatrix matrix = random_matrix(shard);
    // A loader must merge scales by tensor that differ, which chance alone would often not ask.
    while (!shards.empty() && matrix.scheme.weights.by_tensor() &&
           matrix.scales == shards.back().weights->scales)
      matrix = random_matrix(shard);
    QuantizedLinear& made = shards.emplace_back();
    made.weights = std::make_shared<QuantizedMatrix>(std::move(matrix));
    made.bias.resize(layer.bias ? shard.rows : 0);
    std::ranges::generate(made.bias, random_bias);
  }
  return shards;
}

InputScale make_input_scale(const LinearCase& layer) {
  if (!layer.scheme.has_static_activations()) return {};
  if (layer.data == LinearData::kExact)
    return exact_input_scale(*layer.scheme.activations, kExactInput);
  Random random = Random(layer.seed).fork("calibration");
  const double range = kCalibratedRange * power_of_two(static_cast<int>(layer.exponents.input));
  return storable(layer.scheme, calibrated(*layer.scheme.activations, range, layer.dtype, random));
}

std::vector<Tensor> make_batches(const LinearCase& layer) {
  if (layer.data == LinearData::kProbe) return probe_batches(layer);
  std::vector<Index> sizes = switch_points();
  std::erase_if(sizes, [&](Index size) { return !layer.sweep || size >= layer.m; });
  sizes.push_back(layer.m);
  std::vector<Tensor> batches;
  const Random random(layer.seed);
  if (layer.sequence) batches.push_back(make_batch(layer, 1, random.fork("first token")));
  for (const Index size : sizes)
    batches.push_back(make_batch(layer, size, random.fork("tokens", size)));
  if (layer.sequence) batches.push_back(make_batch(layer, 1, random.fork("last token")));
  return batches;
}

Tensor dense_tokens(const Scheme& scheme, const InputScale& input_scale, DType dtype, Index tokens,
                    Index inputs, Random random) {
  return off_ties(raw_tokens(dtype, tokens, inputs, random), scheme, input_scale);
}

void write_linear_checkpoint(const std::filesystem::path& directory, const LinearCase& layer,
                             const std::vector<QuantizedLinear>& shards) {
  std::vector<std::string> float_modules{"lm_head"};
  TensorMap tensors;
  for (std::size_t at = 0; const StoredLinear& shard : layer.shards()) {
    if (!layer.scheme.quantized()) float_modules.push_back(shard.name);
    for (const auto& [suffix, tensor] : shards[at++].tensors(make_input_scale(layer), layer.dtype))
      tensors[shard.name + "." + suffix] = tensor;
  }
  Json config = llama_config(layer);
  config["quantization_config"] =
      encoder_of(layer.scheme.layout).config(layer.scheme, float_modules);
  write_checkpoint(directory, config, tensors);
}

QuantizedMatrix unpacked(const WeightMatrix& stored, const Scheme& scheme, DType dtype) {
  const Encoder& encoder = encoder_of(scheme.layout);
  const CodeBook book =
      encoder.code_book({scheme.layout, {scheme.weights.element, scheme.weights.bits}}, dtype);
  QuantizedMatrix matrix(scheme, stored.rows(), stored.cols());
  matrix.float_codes = book.floats;
  for (Index col = 0; Index& group : matrix.group_map) group = stored.group_of(col++);

  std::vector<double> values(stored.cols());
  std::vector<double> scales(matrix.groups());
  for (Index row = 0; row < stored.rows(); ++row) {
    const Index block = matrix.block_of(row);
    for (Index group = 0; group < matrix.groups(); ++group) {
      const WeightMatrix::Group shared = stored.group_at(row, group);
      scales[group] = shared.scale;
      matrix.scales(block, group) = encoder.storable_scale(shared.scale, dtype);
      matrix.zeros(block, group) =
          scheme.weights.symmetric ? book.zero : static_cast<float>(shared.zero_point);
    }
    stored.dequantize_row(row, values);
    for (Index col = 0; col < stored.cols(); ++col) {
      const double scale = scales[matrix.group_map[col]];
      const auto level =
          static_cast<float>((scale == 0 ? 0 : values[col] / scale) + matrix.zero_at(row, col));
      matrix.levels.set(row, col,
                        *std::lower_bound(book.levels.begin(), book.levels.end() - 1, level));
    }
  }
  return matrix;
}

}  // namespace qc
