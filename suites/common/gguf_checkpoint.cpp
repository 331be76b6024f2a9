// The products, on the weights of a GGUF model that the user gives, in one file or in several.

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "generators/cases/moe/data.hpp"
#include "generators/space/product_space.hpp"
#include "references/model/gguf_experts.hpp"
#include "suites/common/block_products.hpp"

namespace qc {
namespace {

using Sizes = std::vector<Index>;

/// One case takes this many of a stack's experts, and the seed picks which.
constexpr Index kExpertsInCase = 3;
/// Of a larger matrix, one case takes a run of rows with about this many weights.
constexpr Index kQuickWeights = Index{1} << 21;
constexpr Index kLeastRows = 50;

GgufFile open_checkpoint(const Scope& scope) {
  const std::optional<std::filesystem::path> path = gguf_file_at(scope.checkpoint);
  if (!path) throw Skip("the checkpoint is not a GGUF file");
  return GgufFile(std::filesystem::absolute(*path).lexically_normal());
}

void note_if_alone(const GgufParts& parts, Trial& trial) {
  if (parts.is_renamed())
    trial.note(fmt::format("one of {} parts was checked, since its name leads to no other",
                           parts.count()));
}

bool is_quantized_matrix(const GgufTensor& tensor) {
  return (tensor.type == nullptr || tensor.type->quantized()) && element_count(tensor.shape) > 0 &&
         (tensor.shape.size() == 2 || tensor.shape.size() == 3);
}

/// Throws Skip for a type that the operations do not take.
const BlockType& judged_type(const GgufTensor& tensor) {
  if (tensor.type == nullptr) throw Skip("the type of the weights is newer than this release");
  if (std::ranges::count(generated_block_types(), tensor.type->id) == 0)
    throw Skip(fmt::format("there is no reference for {} weights", tensor.type->id));
  return *tensor.type;
}

/// The same rows of each chosen expert. A matrix counts as a stack of one.
BlockStack read_stack(const GgufParts& parts, const GgufTensor& tensor, const Sizes& experts,
                      Range rows) {
  const Index height = tensor.shape.at(tensor.shape.size() - 2);
  BlockStack stack;
  bool any_nonzero = false;
  std::vector<double> values(tensor.shape.back());
  for (const Index expert : experts) {
    stack.push_back(tensor.rows({expert * height + rows.first, rows.count}));
    for (Index row = 0; row < rows.count; ++row) {
      stack.back()->dequantize_row(row, values);
      for (const double value : values) {
        any_nonzero |= value != 0;
        if (std::isfinite(static_cast<float>(value))) continue;
        parts.part_with(tensor.name)
            .reject(tensor.name, fmt::format("has a weight that is not finite, in row {}",
                                             expert * height + rows.first + row));
      }
    }
  }
  if (!any_nonzero) throw Skip("the weights of this case are all zero");
  return stack;
}

Sizes choose_experts(Index count, Random random) {
  Sizes experts = random.permutation(count);
  experts.resize(std::min(count, kExpertsInCase));
  return experts;
}

/// Every token goes to all the experts of the case, in an order of its own.
Routing route_to_all(const Params& params, const Sizes& experts) {
  return make_routing(RoutingKind::kRandom, params.size("tokens"), std::ssize(experts),
                      std::ssize(experts), Random(params.seed()).fork("routing"));
}

void matrix_matches(const Params& params, Trial& trial) {
  const GgufFile named(params.text("checkpoint"));
  const GgufParts parts(named);
  note_if_alone(parts, trial);
  const GgufFile& file = parts.part_with(params.text("tensor"));
  const GgufTensor& tensor = file.tensor(params.text("tensor"));
  if (!is_quantized_matrix(tensor)) file.reject(tensor.name, "is not a quantized matrix");
  const BlockType& type = judged_type(tensor);
  const bool stacked = tensor.shape.size() == 3;
  const Index height = tensor.shape[stacked ? 1 : 0];
  const Index width = tensor.shape.back();

  const Random random(params.seed());
  const Sizes experts = choose_experts(stacked ? tensor.shape[0] : 1, random.fork("experts"));
  const Index count =
      std::min(height, std::max(kLeastRows, params.size("weights") / width / std::ssize(experts)));
  const BlockStack stack =
      read_stack(parts, tensor, experts, {random.fork("rows").below(height - count + 1), count});
  const Tensor input = make_input(InputKind::kDense, params.dtype(), params.size("tokens"), width,
                                  random.fork("input"));
  trial.allow_refusal_if(KquantSupport(trial.declaration()).unsupported(type, params.dtype()), [&] {
    if (stacked && trial.declaration().offers("kquant.matmul_id"))
      return check_matmul_id(trial, stack, input, route_to_all(params, experts).experts);
    for (const SharedBlocks& matrix : stack) check_matmul(trial, *matrix, input);
  });
}

/// Of tensors with one role and type: the first in the quick tier, the last too in the standard
/// one, and then all.
std::vector<std::string> sample_matrices(const GgufParts& parts, Tier tier) {
  std::map<std::pair<std::string, std::string_view>, std::vector<std::string>> alike;
  for (const GgufTensor* tensor : parts.tensors()) {
    if (!is_quantized_matrix(*tensor)) continue;
    alike[{GgufName(tensor->name).role, tensor->type ? tensor->type->id : ""}].push_back(
        tensor->name);
  }
  std::vector<std::string> sample;
  for (const auto& [kind, names] : alike) {
    for (const std::string& name : names) {
      if (name == names.front() || (tier == Tier::kStandard && name == names.back()) ||
          tier > Tier::kStandard) {
        sample.push_back(name);
      }
    }
  }
  return sample;
}

std::unique_ptr<CaseSpace> matrix_cases(const Scope& scope) {
  const GgufFile file = open_checkpoint(scope);
  const GgufParts parts(file);
  parts.require_all();
  scope.declaration.require({"kquant.matmul"});
  const KquantSupport support(scope.declaration);
  const std::vector<std::string> names = sample_matrices(parts, scope.tier);
  if (names.empty()) throw Skip("the file has no quantized matrix");
  return std::make_unique<ProductSpace>(std::vector<ProductSpace::Axis>{
      {"checkpoint", std::vector{file.path().string()}},
      {"tensor", names},
      {"tokens", Sizes{1, support.tile_m + 1}},
      {"dtype", support.dtypes},
      {"weights", Sizes{scope.tier == Tier::kQuick ? kQuickWeights : 4 * kQuickWeights}},
  });
}

void experts_match(const Params& params, Trial& trial) {
  const GgufFile file(params.text("checkpoint"));
  const GgufParts parts(file);
  note_if_alone(parts, trial);
  const GgufExperts layer(parts, params.integer("layer"));
  const GgufTensor* gate = layer.gate_up ? layer.gate_up : layer.gate;
  const GgufTensor* up = layer.gate_up ? layer.gate_up : layer.up;
  if (!gate || !up || !layer.down) throw Skip("the file lacks one of gate, up and down");
  const Shape& shape = layer.down->shape;
  if (shape.size() != 3 || element_count(shape) == 0)
    parts.part_with(layer.down->name)
        .reject(layer.down->name, "is " + to_string(shape) + ", which is no stack of matrices");

  const KquantSupport support(trial.declaration());
  std::optional<std::string> unsupported_reason;
  for (const GgufTensor* tensor : {gate, up, layer.down}) {
    if (tensor != layer.down && tensor->shape != layer.shape_beside_down(*tensor)) {
      parts.part_with(tensor->name)
          .reject(tensor->name, fmt::format("is {}, which does not fit a down projection of {}",
                                            to_string(tensor->shape), to_string(shape)));
    }
    const BlockType& type = judged_type(*tensor);
    if (!unsupported_reason) unsupported_reason = support.unsupported(type, params.dtype());
  }

  const Random random(params.seed());
  const Sizes experts = choose_experts(shape[0], random.fork("experts"));
  const Index hidden = shape[1];
  const Index units = shape[2];
  const BlockExperts weights{read_stack(parts, *gate, experts, {0, units}),
                             read_stack(parts, *up, experts, {layer.gate_up ? units : 0, units}),
                             read_stack(parts, *layer.down, experts, {0, hidden})};
  const Tensor input = make_input(InputKind::kOnGrid, params.dtype(), params.size("tokens"), hidden,
                                  random.fork("input"));
  trial.allow_refusal_if(unsupported_reason, [&] {
    check_experts(trial, weights, input, route_to_all(params, experts));
  });
}

std::unique_ptr<CaseSpace> experts_cases(const Scope& scope) {
  const GgufFile file = open_checkpoint(scope);
  const GgufParts parts(file);
  parts.require_all();
  scope.declaration.require({"kquant.experts"});
  Sizes layers = GgufExperts::layers_in(parts);
  if (layers.empty()) throw Skip("the file has no stacked experts");
  // The first and last layers are the ones most often given other types.
  if (scope.tier <= Tier::kStandard && layers.size() > 3)
    layers = {layers.front(), layers[layers.size() / 2], layers.back()};
  return std::make_unique<ProductSpace>(std::vector<ProductSpace::Axis>{
      {"checkpoint", std::vector{file.path().string()}},
      {"layer", layers},
      {"tokens", Sizes{2}},
      {"dtype", scope.declaration.dtypes("kquant")},
  });
}

}  // namespace

Property gguf_matrix_property() {
  return {.id = "kquant.checkpoint",
          .summary = "a GGUF file's quantized matrices give the reference's products",
          .cases = 4,
          .space = matrix_cases,
          .check = matrix_matches,
          .input = Input::kGguf};
}

Property gguf_experts_property() {
  return {.id = "kquant.checkpoint_experts",
          .summary = "a GGUF file's stacked experts give the reference's output",
          .cases = 2,
          .space = experts_cases,
          .check = experts_match,
          .input = Input::kGguf};
}

}  // namespace qc
