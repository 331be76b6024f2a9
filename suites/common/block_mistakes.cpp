#include "suites/common/block_mistakes.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "suites/harness/diagnosis/diagnoser.hpp"

namespace qc {
namespace {

using enum MistakeKind;

/// Changes a row's values, given the offset of each group.
using Misread = std::function<void(const BlockType&, std::span<double> values,
                                   std::span<const double> offsets)>;

class MisreadBlocks final : public BlockMatrix {
 public:
  MisreadBlocks(const BlockMatrix& right, Misread misread)
      : BlockMatrix(right.type(), right.rows(), right.cols()),
        right_(right),
        misread_(std::move(misread)) {}

  void read_row(Index row, std::span<double> values, std::span<double> offsets) const override {
    right_.read_row(row, values, offsets);
    misread_(type(), values, offsets);
  }
  Tensor stored() const override { return right_.stored(); }

 private:
  const BlockMatrix& right_;
  Misread misread_;
};

Misread offsets_times(double factor) {
  return [=](const BlockType& type, std::span<double> values, std::span<const double> offsets) {
    for (Index col = 0; double& value : values)
      value += (1 - factor) * offsets[col++ / type.offset_group];
  };
}

std::vector<std::pair<Cause, Misread>> block_mistakes() {
  return {
      {{kPackedLayout, "only the first block of each row is decoded"},
       [](const BlockType& type, std::span<double> values, auto) {
         std::ranges::fill(values.subspan(type.values), 0);
       }},
      {{kUninitialised, "the last block of each row is left out"},
       [](const BlockType& type, std::span<double> values, auto) {
         std::ranges::fill(values.last(type.values), 0);
       }},
      {{kZeroPoint, "the blocks' minimums are not subtracted"}, offsets_times(0)},
      {{kZeroPoint, "the blocks' minimums are added, not subtracted"}, offsets_times(-1)},
      {{kPackedLayout, "the low and high nibbles of each group are swapped"},
       [](const BlockType&, std::span<double> values, auto) {
         for (; std::ssize(values) >= kBlockGroup; values = values.subspan(kBlockGroup))
           std::ranges::swap_ranges(values.first(kBlockGroup / 2), values.subspan(kBlockGroup / 2));
       }},
  };
}

BlockStack misread_stack(const BlockStack& stack, const Misread& misread) {
  BlockStack result;
  for (const SharedBlocks& matrix : stack)
    result.push_back(std::make_shared<MisreadBlocks>(*matrix, misread));
  return result;
}

/// The commonest false alarm is a wrong declaration, so each other format is a suspect.
void consider_other_formats(Diagnoser& diagnoser, const KquantSupport& support, DType dtype,
                            const std::function<Estimates(const KquantReference&)>& outcome) {
  using enum BlockActivations;
  for (const BlockActivations format : {kFloat, kQ80, kQ8K, kQ81Codes, kQ81}) {
    const KquantReference reference(dtype, support.numerics,
                                    [=](const BlockType&) { return std::vector{format}; });
    diagnoser.consider(
        {kDispatch, fmt::format("the activations are {}, which is not declared for this type",
                                kBlockActivationNames(format))},
        [&] { return outcome(reference); });
  }
}

}  // namespace

Hypotheses matmul_hypotheses(const KquantSupport& support, DType dtype, const Estimates& x,
                             const BlockMatrix& weights) {
  return [&, dtype](Diagnoser& diagnoser) {
    consider_other_formats(diagnoser, support, dtype, [&](const KquantReference& reference) {
      return reference.matmul(x, weights);
    });
    for (const auto& mistake : block_mistakes())
      diagnoser.consider(mistake.first, [&] {
        return support.reference(dtype).matmul(x, MisreadBlocks(weights, mistake.second));
      });
  };
}

Hypotheses matmul_id_hypotheses(const KquantSupport& support, DType dtype, const Estimates& x,
                                const BlockStack& weights, const Grid<Index>& expert_ids) {
  return [&, dtype](Diagnoser& diagnoser) {
    const auto chosen = expert_ids.cells();
    for (const Index expert : std::set(chosen.begin(), chosen.end()))
      diagnoser.places().name_rows(fmt::format("the slots of expert {}", expert),
                                   [&](Index slot) { return chosen[slot] == expert; });
    consider_other_formats(diagnoser, support, dtype, [&](const KquantReference& reference) {
      return reference.matmul_id(x, weights, expert_ids);
    });
    const KquantReference reference = support.reference(dtype);
    for (const auto& mistake : block_mistakes())
      diagnoser.consider(mistake.first, [&] {
        return reference.matmul_id(x, misread_stack(weights, mistake.second), expert_ids);
      });
    diagnoser.consider({kRouting, "the first expert's weights are used for all experts"}, [&] {
      return reference.matmul_id(x, weights, Grid<Index>(expert_ids.rows(), expert_ids.cols()));
    });
  };
}

Hypotheses experts_hypotheses(const KquantReference& reference, const Estimates& x,
                              const BlockExperts& weights, const Routing& routing) {
  return [&](Diagnoser& diagnoser) {
    diagnoser.consider({kActivation, "gate and up are swapped"}, [&] {
      return reference.experts(x, {weights.up, weights.gate, weights.down}, routing);
    });
    diagnoser.consider({kRouting, "the router weights are not applied"}, [&] {
      return reference.experts(x, weights,
                               {routing.experts, {routing.tokens(), routing.top_k(), 1}});
    });
    for (const auto& mistake : block_mistakes()) {
      const auto misread = [&](const BlockStack& stack) {
        return misread_stack(stack, mistake.second);
      };
      diagnoser.consider(mistake.first, [&] {
        return reference.experts(
            x, {misread(weights.gate), misread(weights.up), misread(weights.down)}, routing);
      });
    }
  };
}

}  // namespace qc
