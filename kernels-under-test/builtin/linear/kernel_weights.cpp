#include "builtin/linear/kernel_weights.hpp"

#include <algorithm>
#include <functional>

#include <quantcheck/mutation.hpp>

#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

void require_whole_steps(const LoadedWeights& loaded) {
  refuse_unless(loaded.size_n() % kSizeMultiple == 0 && loaded.size_k() % kSizeMultiple == 0,
                "N={} and K={} on a rank are not both multiples of {}", loaded.size_n(),
                loaded.size_k(), kSizeMultiple);
}

/// Even inputs go to the low half of the word and odd ones to the high half, so that one mask
/// takes out a pair of neighbours.
std::uint32_t shuffled(std::uint32_t word) {
  const auto low_nibbles = [](std::uint32_t bytes) {
    const std::uint32_t pairs = (bytes & 0x000F000FU) | (bytes >> 4 & 0x00F000F0U);
    return (pairs | pairs >> 8) & 0xFFFFU;
  };
  return low_nibbles(word) | low_nibbles(word >> 4) << 16;
}

void shuffle_nibbles(LoadedWeights& loaded) {
  if (loaded.scheme->loaded_bits() != 4) return;
  for (std::uint32_t& word : loaded.codes.as<std::uint32_t>()) word = shuffled(word);
}

/// Slot by slot: subtracting from the whole word would borrow from the neighbour of a zero.
std::uint32_t each_less_one(std::uint32_t word, int bits) {
  const std::uint32_t mask = (1U << bits) - 1;
  std::uint32_t result = 0;
  for (int shift = 0; shift < 32; shift += bits) result |= (((word >> shift) - 1) & mask) << shift;
  return result;
}

/// The kernel always reads zero points, so a symmetric checkpoint gets the middle code.
void complete_zero_points(LoadedWeights& loaded) {
  if (!loaded.scheme->has_zero_points() || !loaded.zeros.empty()) return;
  const int bits = loaded.scheme->loaded_bits();
  const Shape& shape = loaded.scales.shape;
  loaded.zeros = HostTensor(QC_INT32, {shape[0], shape[1] / (32 / bits), shape[2]});
  std::ranges::fill(loaded.zeros.as<std::uint32_t>(), bits == 4 ? 0x88888888U : 0x80808080U);
}

/// The kernels' integers have no sign.
void count_from_the_middle(LoadedWeights& loaded) {
  if (loaded.scheme->type != CodeType::kSigned) return;
  loaded.scheme->type = CodeType::kUnsigned;
  for (std::byte& code : loaded.codes.bytes) code ^= std::byte{0x80};
}

void make_k_first(LoadedWeights& loaded) {
  loaded.codes = transposed(std::move(loaded.codes));
  loaded.scales = transposed(std::move(loaded.scales));
}

HostTensor map_of_runs(const LoadedWeights& loaded, const Scheme& scheme) {
  const std::int64_t size_k = loaded.size_k();
  HostTensor map(QC_INT32, {loaded.codes.shape[0], 1, size_k});
  for (std::int64_t i = 0; std::int32_t& group : map.as<std::int32_t>()) {
    group = static_cast<std::int32_t>(i++ % size_k / scheme.group_size);
  }
  return map;
}

HostTensor levels_of(const LoadedWeights& loaded, const Scheme& scheme) {
  if (scheme.has_zero_points() || scheme.type == CodeType::kNf4) return loaded.levels;
  HostTensor levels(QC_FLOAT32, {1 << scheme.loaded_bits()});
  for (std::uint8_t code = 0; float& level : levels.as<float>())
    level = level_of(scheme.type, code++);
  return levels;
}

}  // namespace

WeightsView KernelWeights::checked_view(int size_k, std::int64_t size_n) const {
  WeightsView view{codes.matrix(),       scales.matrix(),       zeros.data<std::uint32_t>(),
                   levels.data<float>(), group_map.data<int>(), size_k};
  if (bits != 0) {
    ensure(!levels.empty() || !zeros.empty(), "the packed kernel has zero points");
    view.groups = static_cast<int>(scales.size(1));
    view.fused_projections = group_map.empty() ? 1 : static_cast<int>(group_map.size(1));
    const int group_size = size_k / view.groups;
    const bool aligned = size_k % view.groups == 0 && group_size % kGroupMultiple == 0;
    refuse_unless(aligned || view.groups == 1 || !group_map.empty(),
                  "group size {} (K={} over {} rows of scales) is not a multiple of {}", group_size,
                  size_k, view.groups, kGroupMultiple);
  }
  const int per_word = bits == 0 ? 1 : 32 / bits;
  const Shape wanted{codes.size(0), size_k / per_word, size_n};
  refuse_unless(codes.shape() == wanted, "the weights are {}, but the activations need {}",
                to_string(codes.shape()), to_string(wanted));
  return view;
}

KernelWeights process_weights(LoadedWeights loaded) {
  QC_UNLESS_BUG("moe-size-gate-missing") require_whole_steps(loaded);
  if (QC_MUTANT("transpose-left-as-view") && !loaded.scheme)
    return {0, DeviceTensor(loaded.codes).transposed_view()};
  if (!loaded.scheme) return {0, DeviceTensor(transposed(std::move(loaded.codes)))};
  count_from_the_middle(loaded);
  const Scheme scheme = *loaded.scheme;
  const int bits = scheme.loaded_bits();
  const std::int64_t size_k = loaded.size_k();

  if (loaded.group_map.empty() && scheme.group_size != 0 &&
      (scheme.group_size % kGroupMultiple != 0 || size_k % scheme.group_size != 0)) {
    loaded.group_map = map_of_runs(loaded, scheme);
  }
  if (QC_MUTANT("unlisted-group-size-gives-zeros") && scheme.group_size > 128)
    loaded.scales = HostTensor(loaded.scales.dtype, loaded.scales.shape);
  if (QC_MUTANT("all-zero-zero-points-not-saved") &&
      std::ranges::all_of(loaded.zeros.as<std::uint32_t>(), std::logical_not<>())) {
    loaded.zeros = {};
  }
  QC_UNLESS_BUG("rdna3-moe-zero-points-dropped") complete_zero_points(loaded);
  QC_UNLESS_BUG("rdna3-moe-n-first-layout") make_k_first(loaded);
  QC_UNLESS_BUG("ct-moe-zero-points-not-transposed") loaded.zeros = transposed(loaded.zeros);

  for (std::uint32_t& word : loaded.zeros.as<std::uint32_t>()) {
    if (QC_MUTANT("zero-points-converted-only-for-whole-steps") && size_k % 32 != 0) break;
    word = each_less_one(word, bits);
  }
  QC_UNLESS_BUG("export-nibble-order-contradicts-config") shuffle_nibbles(loaded);
  return {bits,
          DeviceTensor(std::move(loaded.codes)),
          DeviceTensor(std::move(loaded.scales)),
          DeviceTensor(loaded.zeros),
          DeviceTensor(loaded.group_map),
          DeviceTensor(levels_of(loaded, scheme))};
}

}  // namespace builtin
