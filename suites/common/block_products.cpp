#include "suites/common/block_products.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "suites/common/block_mistakes.hpp"

namespace qc {
namespace {

/// A larger output is judged in bands of tokens, so that its estimates fit in memory.
constexpr Index kMostCellsInBand = Index{1} << 22;

std::vector<BlockActivations> declared_activations(const Declaration& declaration, Index block) {
  const std::string key = fmt::format("kquant.activations_{}", block);
  std::vector<BlockActivations> formats;
  for (const std::string& name : declaration.words(key))
    formats.push_back(kBlockActivationNames.parse(name));
  return formats;
}

/// Every TYPE:FORMAT.
Words formats_of_types() {
  Words pairs;
  for (const std::string& type : generated_block_types()) {
    for (const std::string& format : kBlockActivationNames.all())
      pairs.push_back(fmt::format("{}:{}", type, format));
  }
  return pairs;
}

Grid<double> rows_of(const Tensor& matrix, Range rows) {
  Grid<double> part(rows.count, matrix.shape().back());
  for (Index i = rows.first * part.cols(); double& cell : part.cells()) cell = matrix.at(i++);
  return part;
}

Tensor stacked(const BlockStack& weights) {
  std::vector<Tensor> stored;
  stored.reserve(weights.size());
  for (const SharedBlocks& matrix : weights) stored.push_back(matrix->stored());
  return stack(stored);
}

std::string type_of(const BlockStack& weights) {
  return std::string(weights.front()->type().id);
}

/// The keys that more than one folder's operations read.
std::vector<Contract> contracts() {
  using enum Key::Form;
  return {{.id = "kquant",
           .keys = {
               {"types", kSomeWords, "q4_k q6_k", generated_block_types()},
               {"activations_256", kSomeWords, "float q8_0 q8_1 q8_k", kBlockActivationNames.all()},
               {"activations_32", kSomeWords, "float q8_0 q8_1", kBlockActivationNames.all()},
               {"activations_by_type", kWords, "", formats_of_types()},
               {"tile_m", kSize, "16"},
               {"tile_n", kSize, "16"},
           }}};
}

const RegisteredContract kContracts(contracts);

}  // namespace

KquantSupport::KquantSupport(const Declaration& declaration)
    : types(declaration.words("kquant.types")),
      dtypes(declaration.dtypes("kquant")),
      numerics(declaration.numerics("kquant")),
      short_activations(declared_activations(declaration, kBlockGroup)),
      long_activations(declared_activations(declaration, kSuperBlock)),
      tile_m(declaration.integer("kquant.tile_m")),
      tile_n(declaration.integer("kquant.tile_n")) {
  for (const std::string& pair : declaration.words("kquant.activations_by_type")) {
    const std::size_t colon = pair.find(':');
    activations_by_type[pair.substr(0, colon)].push_back(
        kBlockActivationNames.parse(pair.substr(colon + 1)));
  }
}

bool KquantSupport::has(const BlockType& type) const {
  return std::ranges::count(types, type.id) != 0;
}

std::optional<std::string> KquantSupport::unsupported(const BlockType& type, DType dtype) const {
  if (!has(type)) return fmt::format("weights of type {}", type.id);
  if (std::ranges::count(dtypes, dtype) == 0) return fmt::format("{} activations", name_of(dtype));
  return std::nullopt;
}

KquantReference KquantSupport::reference(DType dtype) const {
  return {dtype, numerics, [support = *this](const BlockType& type) {
            const auto own = support.activations_by_type.find(type.id);
            if (own != support.activations_by_type.end()) return own->second;
            return type.values == kSuperBlock ? support.long_activations
                                              : support.short_activations;
          }};
}

std::vector<Index> widths(const KquantSupport& support, std::vector<Index> sizes) {
  std::erase_if(sizes, [&](Index size) {
    return std::ranges::none_of(
        support.types, [&](const std::string& id) { return size % block_type(id).values == 0; });
  });
  return sizes;
}

bool whole_blocks(const Params& params) {
  return params.size("inputs") % block_type(params.text("type")).values == 0;
}

std::optional<std::string> unless_whole_blocks(const Params& params,
                                               const Declaration& /*declaration*/) {
  if (whole_blocks(params)) return std::nullopt;
  return "a type whose blocks fit these rows";
}

Tensor call_matmul(Trial& trial, const BlockMatrix& weights, const Tensor& input) {
  return trial
      .invoke(Call("kquant.matmul")
                  .set("type", std::string(weights.type().id))
                  .input("weights", weights.stored())
                  .input("input", input)
                  .output("output", input.dtype(), {input.shape().front(), weights.rows()}))
      .outputs.at("output");
}

void check_matmul(Trial& trial, const BlockMatrix& weights, const Tensor& input) {
  const KquantSupport support(trial.declaration());
  const Tensor output = call_matmul(trial, weights, input);
  const Index tokens = input.shape().front();
  const Index band = ceil_div(tokens, ceil_div(output.size(), kMostCellsInBand));
  for (Index first = 0; first < tokens; first += band) {
    const Range rows{first, std::min(band, tokens - first)};
    const Estimates x = exactly(rows_of(input, rows));
    const std::string name =
        band == tokens ? "output" : fmt::format("output[{}:{}]", rows.first, rows.end());
    trial.expect_within(rows_of(output, rows), support.reference(input.dtype()).matmul(x, weights),
                        {name, "token", "column"},
                        matmul_hypotheses(support, input.dtype(), x, weights));
  }
}

void check_matmul_id(Trial& trial, const BlockStack& weights, const Tensor& input,
                     const Grid<Index>& expert_ids) {
  const KquantSupport support(trial.declaration());
  const Reply reply = trial.invoke(
      Call("kquant.matmul_id")
          .set("type", type_of(weights))
          .input("weights", stacked(weights))
          .input("input", input)
          .input("topk_ids", Tensor::from_grid(DType::kI32, expert_ids))
          .output("output", input.dtype(), {std::ssize(expert_ids.cells()), weights[0]->rows()}));
  const Estimates x = exactly(input.to_grid());
  trial.expect_within(reply.outputs.at("output").to_grid(),
                      support.reference(input.dtype()).matmul_id(x, weights, expert_ids),
                      {"output", "slot", "column"},
                      matmul_id_hypotheses(support, input.dtype(), x, weights, expert_ids));
}

void check_experts(Trial& trial, const BlockExperts& weights, const Tensor& input,
                   const Routing& routing) {
  const Reply reply =
      trial.invoke(Call("kquant.experts")
                       .set("gate_type", type_of(weights.gate))
                       .set("up_type", type_of(weights.up))
                       .set("down_type", type_of(weights.down))
                       .input("gate", stacked(weights.gate))
                       .input("up", stacked(weights.up))
                       .input("down", stacked(weights.down))
                       .input("input", input)
                       .input("topk_ids", Tensor::from_grid(DType::kI32, routing.experts))
                       .input("topk_weights", Tensor::from_grid(DType::kF32, routing.weights))
                       .output("output", input.dtype(), input.shape()));
  const KquantReference reference = KquantSupport(trial.declaration()).reference(input.dtype());
  const Estimates x = exactly(input.to_grid());
  trial.expect_within(reply.outputs.at("output").to_grid(), reference.experts(x, weights, routing),
                      {"output", "token", "column"},
                      experts_hypotheses(reference, x, weights, routing));
}

}  // namespace qc
