#include "suites/harness/contract/call.hpp"

#include <algorithm>

namespace qc {

StridedLayout sent_layout(const Call& call, const Call::Argument& argument,
                          const Declaration& declaration) {
  StridedLayout layout = argument.layout;
  if (!layout.strides.empty()) return layout;
  // Half the schedules leave rows contiguous, since kernels often have a faster path for that.
  const bool pad =
      call.attributes.has("schedule") && call.attributes.integer("schedule") / 2 % 2 == 1;
  Shape padded = layout.shape;
  if (pad && padded.size() > 1 &&
      std::ranges::count(declaration.words(call.family + ".row_strides"), argument.name) != 0)
    padded.back() = (padded.back() + 2) | 1;
  layout.strides = row_major_strides(padded);
  return layout;
}

}  // namespace qc
