#include "suites/loading/suspects.hpp"

#include "generators/model/linear_share.hpp"
#include "suites/harness/diagnosis/inquiry.hpp"
#include "suites/harness/diagnosis/weight_mistakes.hpp"

namespace qc {

Suspects linear_suspects(ModuleKind kind, const ModuleWeights& weights, Index rank, Index ranks,
                         const Tensor& input, const Numerics& numerics) {
  return [=, &weights, &input](Inquiry& inquiry) {
    for (const WeightMistake& mistake : weight_mistakes()) {
      inquiry.suspect({mistake.kind, std::string(mistake.cause)}, [&] {
        ModuleWeights misread = weights;
        for (SharedWeights& matrix : misread) matrix = mistake.applied_to(matrix);
        return LinearShare(kind, misread, rank, ranks).output_for(input, numerics);
      });
    }
  };
}

}  // namespace qc
