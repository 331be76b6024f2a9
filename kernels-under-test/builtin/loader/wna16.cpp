#include "builtin/loader/wna16.hpp"

#include <algorithm>

#include <quantcheck/mutation.hpp>

#include "builtin/support/errors.hpp"

namespace builtin::loading {
namespace {

constexpr int kLeastGroup = 32;
constexpr int kWordBytes = 4;

HostTensor each_column_twice(const HostTensor& matrix) {
  if (matrix.empty()) return {};
  HostTensor result(matrix.dtype, {matrix.shape[0], 2 * matrix.shape[1]});
  const std::int64_t width = element_bytes(matrix.dtype);
  const std::int64_t cols = matrix.shape[1];
  for (std::int64_t cell = 0; cell < element_count(result.shape); ++cell) {
    const std::int64_t source = QC_MUTANT("wna16-halved-groups-tile-scales")
                                    ? cell / (2 * cols) * cols + cell % cols
                                    : cell / 2;
    std::copy_n(&matrix.bytes[source * width], width, &result.bytes[cell * width]);
  }
  return result;
}

}  // namespace

LoadedWeights with_groups_dividing(LoadedWeights weights, std::int64_t inputs) {
  int& group = weights.scheme->group_size;
  while (group != 0 && inputs % group != 0) {
    refuse_unless(group % (2 * kLeastGroup) == 0, "no group of {} or more divides {} inputs",
                  kLeastGroup, inputs);
    group /= 2;
    weights.scales = each_column_twice(weights.scales);
    weights.zeros = each_column_twice(weights.zeros);
  }
  return weights;
}

HostTensor words_as_bytes(HostTensor words) {
  words.dtype = QC_UINT8;
  words.shape.back() *= kWordBytes;
  return words;
}

HostTensor bytes_as_words(HostTensor bytes) {
  bytes.dtype = QC_INT32;
  bytes.shape.back() /= kWordBytes;
  return bytes;
}

}  // namespace builtin::loading
