#include <cmath>

#include <fmt/core.h>

#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "references/formats/safetensors.hpp"
#include "references/model/moe_block.hpp"
#include "references/ops/block.hpp"
#include "suites/tools/cli/command.hpp"

namespace qc {
namespace {

bool is_result(const std::filesystem::path& file) {
  try {
    const TensorMap tensors = read_safetensors(file);
    return tensors.size() == 1 && tensors.contains("moe_output");
  } catch (const InputError&) {
    return false;
  }
}

class ReferenceCommand final : public Command {
 public:
  Help help() const override {
    return {"reference",
            "Compute one MoE block of a checkpoint in float64, and write moe_output as float32",
            {"reference ./model --layer 3 --input tokens.safetensors --out expected.safetensors"}};
  }

  void add_options(CLI::App& app) override {
    app.add_option("CHECKPOINT", checkpoint_, "The checkpoint's folder")->required();
    app.add_option("--layer", layer_, "The layer's number")->type_name("N")->required();
    app.add_option("--input", input_,
                   "Safetensors with hidden_states, and perhaps topk_ids and topk_weights")
        ->type_name("FILE")
        ->required();
    app.add_option("--out", out_, "Replaced with the result")->type_name("FILE")->required();
  }

  ExitStatus run(const Output& output) override {
    const Checkpoint checkpoint(checkpoint_);
    require_nothing_lost(checkpoint);
    const TensorMap inputs = read_safetensors(input_);
    const bool routed = inputs.contains("topk_ids") || inputs.contains("topk_weights");
    const MoeBlock block = read_moe_block(checkpoint, layer_.value_or(0), !routed);
    const Tensor& hidden_states =
        checked_hidden_states(inputs, block.into_experts ? block.into_experts->weights->cols()
                                                         : block.experts.front().hidden());
    const Grid<double> x = hidden_states.to_grid();
    const Routing routing =
        routed ? given_routing(inputs, x.rows(), std::ssize(block.experts) + block.identity_experts)
               : route(x, block.router);

    const Tensor values = Tensor::from_grid(DType::kF32, block_values(block, x, routing))
                              .reshaped(hidden_states.shape());
    write_safetensors(out_, {{"moe_output", values}});
    output.text(fmt::format("wrote moe_output, {}, to {}\n", values.type_and_shape(), out_));
    output.json(Json{{"out", out_}, {"shape", values.shape()}});
    return ExitStatus::kHeld;
  }

 private:
  /// An earlier result may lie in the checkpoint's folder. It is no part of the checkpoint.
  void require_nothing_lost(const Checkpoint& checkpoint) const {
    require_not_an_input(out_, {input_});
    if (!is_result(out_)) require_not_an_input(out_, {checkpoint_, checkpoint.directory()});
  }

  const Tensor& required(const TensorMap& inputs, const std::string& name, bool of_floats) const {
    if (!inputs.contains(name)) throw InputError(input_, "has no tensor " + name);
    const Tensor& tensor = inputs.at(name);
    if (is_float(tensor.dtype()) != of_floats) {
      throw InputError(input_,
                       fmt::format("{} is {}, and must hold {}", name, tensor.type_and_shape(),
                                   of_floats ? "floats" : "integers"));
    }
    return tensor;
  }

  const Tensor& checked_hidden_states(const TensorMap& inputs, Index hidden) const {
    const Tensor& tensor = required(inputs, "hidden_states", true);
    if (tensor.shape().empty() || tensor.shape().back() != hidden) {
      throw InputError(input_, fmt::format("hidden_states is {}, but the layer's hidden size is {}",
                                           tensor.type_and_shape(), hidden));
    }
    return tensor;
  }

  Routing given_routing(const TensorMap& inputs, Index tokens, Index experts) const {
    const Tensor& ids = required(inputs, "topk_ids", false);
    const Tensor& weights = required(inputs, "topk_weights", true);
    Routing routing{{}, weights.to_grid()};
    if (ids.shape() != weights.shape() || routing.weights.rows() != tokens) {
      throw InputError(
          input_, fmt::format("topk_ids is {} and topk_weights is {}, but both must be [{}, top_k]",
                              to_string(ids.shape()), to_string(weights.shape()), tokens));
    }
    routing.experts = {tokens, routing.weights.cols()};
    for (Index slot = 0; Index& expert : routing.experts.cells()) {
      const double id = ids.at(slot++);
      if (id < 0 || id >= static_cast<double>(experts)) {
        throw InputError(input_, fmt::format("topk_ids holds {:.0f}, but the layer has {} experts",
                                             id, experts));
      }
      expert = static_cast<Index>(id);
    }
    return routing;
  }

  std::string checkpoint_;
  std::optional<Index> layer_;
  std::string input_;
  std::string out_;
};

const RegisteredCommand kRegistered(make_command<ReferenceCommand>);

}  // namespace
}  // namespace qc
