#include "suites/linear/linear_under_test.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "generators/cases/linear/data.hpp"
#include "generators/cases/moe/sample.hpp"
#include "generators/model/linear_share.hpp"
#include "generators/weights/exact.hpp"
#include "generators/weights/matrix_maker.hpp"
#include "suites/common/linear_mistakes.hpp"
#include "suites/common/schemes.hpp"

namespace qc {
namespace {

/// The reference is worth this many multiply-adds for one call.
constexpr Index kAffordableWork = Index{1} << 33;
constexpr Index kLeastSample = 64;

Call applying(Trial& trial, const LinearSource& source) {
  trial.declaration().require({"linear.apply"});
  Call call("linear.apply");
  describe_weights(call, source.scheme);
  ask_for_activations(call, source.scheme);
  for (const auto& [name, tensor] : source.tensors) call.input(name, tensor);
  return call;
}

Call loaded(Trial& trial, const LinearSource& source, Index rank, Index ranks) {
  trial.declaration().require({"linear.load", "linear.forward"});
  std::vector<Index> outputs;
  for (const Linear& shard : source.weights) outputs.push_back(shard.weights->rows());
  Call load("linear.load");
  load.set("checkpoint", source.checkpoint.string())
      .set("module", source.module)
      .set("shards", fmt::format("{}", fmt::join(source.shards, " ")))
      .set("outputs", fmt::format("{}", fmt::join(outputs, " ")))
      .set("inputs", source.weights.front().weights->cols())
      .set("bias", !source.weights.front().bias.empty())
      .set("parallel", kModuleKindNames(source.kind))
      .set("tp_size", ranks)
      .set("tp_rank", rank);
  ask_for_activations(load, source.scheme);
  const Handle handle = trial.invoke(load).handle;
  if (trial.declaration().offers("linear.process")) trial.invoke(Call("linear.process", handle));
  return Call("linear.forward", handle);
}

}  // namespace

LinearSupport linear_support(const Declaration& declaration) {
  const bool loads = declaration.offers("linear.load");
  if (loads) {
    declaration.require({"linear.forward"});
  } else if (!declaration.offers("linear.apply")) {
    declaration.require(
        {declaration.withdrawn().contains("linear.load") ? "linear.load" : "linear.apply"});
  }
  LinearSupport support;
  read_schemes(declaration, "linear", support);
  if (declaration.offers("linear.apply")) {
    support.modules = {LinearModule::kNone};
  } else if (declaration.has("linear.layouts")) {
    std::erase_if(support.layouts,
                  [](const std::string& id) { return encoder_of(id).is_unpacked(); });
  } else {
    support.layouts = {encoders().front().id};
  }
  if (loads) {
    using enum LinearModule;
    support.modules.insert(support.modules.end(), {kUp, kDown, kGateUp, kQkv});
    std::ranges::copy(declaration.integers("linear.tp"), std::back_inserter(support.tp));
    std::ranges::sort(support.tp);
    support.tp.erase(std::ranges::unique(support.tp).begin(), support.tp.end());
  }
  support.dtypes = declaration.dtypes("linear");
  const auto multiple = [&](std::string_view key) {
    return declaration.integer(declaration.integer(key) != 0 ? key : "linear.size_multiple");
  };
  support.n_multiple = multiple("linear.n_multiple");
  support.k_multiple = multiple("linear.k_multiple");
  support.tile_m = declaration.integer("linear.tile_m");
  support.tile_n = declaration.integer("linear.tile_n");
  support.tile_k = declaration.integer("linear.tile_k");
  return support;
}

LinearCase declared_case(const Params& params, const Declaration& declaration) {
  LinearCase layer = LinearCase::from(params);
  if (const std::optional<std::string> reason = linear_support(declaration).unsupported(layer))
    throw Skip("not declared: " + *reason);
  return layer;
}

LinearSource make_source(Trial& trial, const LinearCase& layer) {
  // It is stored in this process, in a call or a file, and in an implementation on the CPU.
  const auto [logical, stored] = bytes_of_matrix(layer.scheme, layer.dtype, layer.n * layer.k);
  const Index on_disk = layer.module == LinearModule::kNone ? 0 : stored;
  trial.make_room(
      {.memory = logical + (runs_on_cpu(trial.declaration()) ? 3 : 2) * stored - on_disk,
       .disk = on_disk});
  const std::vector<QuantizedLinear> shards = make_shards(layer);
  LinearSource source{layer.scheme, make_input_scale(layer), layer.kind()};
  source.exact = layer.data == LinearData::kExact;
  for (const auto& [weights, bias] : shards) source.weights.push_back({weights, bias});
  if (layer.module == LinearModule::kNone) {
    source.tensors = shards.front().tensors(source.input_scale, layer.dtype);
    return source;
  }
  source.checkpoint = trial.new_directory();
  source.module = layer.module_name();
  for (const StoredLinear& shard : layer.shards()) source.shards.push_back(shard.name);
  write_linear_checkpoint(source.checkpoint, layer, shards);
  return source;
}

LinearUnderTest::LinearUnderTest(Trial& trial, const LinearSource& source, Index rank, Index ranks)
    : trial_(trial),
      source_(source),
      rank_(rank),
      ranks_(ranks),
      call_(source.tensors.empty() ? loaded(trial, source, rank, ranks) : applying(trial, source)) {
}

Grid<double> LinearUnderTest::forward(const Tensor& tokens) const {
  const LinearShare share(source_.kind, source_.weights, rank_, ranks_);
  Call call = call_;
  call.input("input", share.input_from(tokens))
      .output("output", tokens.dtype(), {tokens.shape()[0], share.outputs()});
  return trial_.invoke(std::move(call)).outputs.at("output").to_grid();
}

LinearUnderTest::Checked LinearUnderTest::check(const Tensor& tokens) const {
  Grid<double> actual = forward(tokens);
  const auto quantizer = quantizer_used(trial_, "linear", source_.scheme, source_.input_scale);
  ModuleWeights weights = source_.weights;
  for (Linear& shard : weights) shard.input = quantizer;
  const LinearShare share(source_.kind, weights, rank_, ranks_);
  Tensor input = share.input_from(tokens);
  Labels named = labels();

  const Index wanted = std::max(kAffordableWork / (input.shape()[1] * actual.cols()), kLeastSample);
  // Where all tokens share a scale, none can be left out of the reference.
  const bool shared = quantizer && quantizer->group_size == Quantizer::kWholeTensor &&
                      quantizer->rule != ScaleRule::kStatic;
  if (actual.rows() > wanted && !shared) {
    named.sampled_rows =
        sample_tokens({.experts = {actual.rows(), 1}}, wanted, Random(actual.rows()));
    trial_.note(
        fmt::format("a sample of {} tokens was compared, each in every output", actual.rows()));
    actual = rows_at(actual, named.sampled_rows);
    input = Tensor::from_grid(input.dtype(), rows_at(input.to_grid(), named.sampled_rows));
  }
  const Numerics numerics = trial_.declaration().numerics("linear", trial_.facts());
  ModuleWeights judged = weights;
  if (source_.exact && !numerics.truncating_accumulator) {
    for (Linear& shard : judged) shard.weights = with_exact_zero_points(shard.weights);
  }
  // The reference allows for the roundings of its input's type.
  if (source_.exact && stays_exact(numerics_of(weights.front(), numerics), quantizer, kExactInput))
    input = Tensor::from_grid(DType::kF32, input.to_grid());
  Estimates expected = LinearShare(source_.kind, judged, rank_, ranks_).output_for(input, numerics);
  trial_.expect_within(actual, expected, named,
                       linear_hypotheses(source_.kind, weights, rank_, ranks_, input, numerics));
  return {std::move(actual), std::move(expected)};
}

Labels LinearUnderTest::labels(const std::string& output) const {
  return {ranks_ == 1 ? output : fmt::format("{} on rank {}", output, rank_), "token", "channel"};
}

void check_on_ranks(Trial& trial, const LinearSource& source, Index ranks,
                    const std::vector<Tensor>& batches) {
  for (Index rank = 0; rank < ranks; ++rank) {
    const LinearUnderTest layer(trial, source, rank, ranks);
    for (const Tensor& batch : batches) layer.check(batch);
  }
}

void linear_matches_reference(const Params& params, Trial& trial) {
  const LinearCase layer = LinearCase::from(params);
  const std::optional<std::string> reason = linear_support(trial.declaration()).unsupported(layer);
  const LinearSource source = make_source(trial, layer);
  trial.allow_refusal_if(reason,
                         [&] { check_on_ranks(trial, source, layer.tp, make_batches(layer)); });
}

}  // namespace qc
