#include <algorithm>
#include <array>
#include <functional>

#include <quantcheck/mutation.hpp>

#include "builtin/moe/kernels.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::moe {
namespace {

/// Even inputs go to the low half of the word and odd ones to the high half, so that one mask
/// takes out a pair of neighbours.
std::uint32_t shuffled(std::uint32_t word) {
  constexpr std::array kSourceSlot{0, 2, 4, 6, 1, 3, 5, 7};
  std::uint32_t result = 0;
  for (int slot = 0; slot < 8; ++slot)
    result |= ((word >> (4 * kSourceSlot[slot])) & 0xFU) << (4 * slot);
  return result;
}

/// Slot by slot: subtracting from the whole word would borrow from the neighbour of a zero.
std::uint32_t each_less_one(std::uint32_t word, int bits) {
  const std::uint32_t mask = (1U << bits) - 1;
  std::uint32_t result = 0;
  for (int shift = 0; shift < 32; shift += bits) result |= (((word >> shift) - 1) & mask) << shift;
  return result;
}

/// The kernel always reads zero points, so a symmetric checkpoint gets the middle code.
HostTensor synthesize_zero_points(const HostTensor& scales, int bits) {
  HostTensor zeros(QC_INT32, {scales.shape[0], scales.shape[1] / (32 / bits), scales.shape[2]});
  std::ranges::fill(zeros.as<std::uint32_t>(), bits == 4 ? 0x88888888U : 0x80808080U);
  return zeros;
}

HostTensor map_of_runs(const LoadedWeights& loaded, const Scheme& scheme) {
  const std::int64_t inputs = loaded.inputs();
  HostTensor map(QC_INT32, {loaded.codes.shape[0], 1, inputs});
  for (std::int64_t i = 0; std::int32_t& group : map.as<std::int32_t>()) {
    group = static_cast<std::int32_t>(i++ % inputs / scheme.group_size);
  }
  return map;
}

}  // namespace

KernelWeights process_weights(LoadedWeights loaded) {
  const bool whole_steps =
      loaded.outputs() % kSizeMultiple == 0 && loaded.inputs() % kSizeMultiple == 0;
  refuse_unless(whole_steps || QC_MUTANT("moe-size-gate-missing"),
                "{} outputs and {} inputs a rank are not both multiples of {}", loaded.outputs(),
                loaded.inputs(), kSizeMultiple);
  if (QC_MUTANT("transpose-left-as-view") && !loaded.scheme)
    return {0, DeviceTensor(loaded.codes).transposed_view()};
  if (!loaded.scheme) return {0, DeviceTensor(transposed(loaded.codes))};
  const Scheme scheme = *loaded.scheme;
  const int bits = scheme.loaded_bits();

  if (loaded.group_map.empty() && scheme.group_size != 0 &&
      (scheme.group_size % kGroupMultiple != 0 || loaded.inputs() % scheme.group_size != 0)) {
    loaded.group_map = map_of_runs(loaded, scheme);
  }
  if (QC_MUTANT("all-zero-zero-points-not-saved") &&
      std::ranges::all_of(loaded.zeros.as<std::uint32_t>(), std::logical_not<>())) {
    loaded.zeros = {};
  }
  // With the bug, only a CPU back end registers what was synthesized, and this is not one.
  if (scheme.has_integer_codes() && loaded.zeros.empty() &&
      !QC_MUTANT("rdna3-moe-zero-points-dropped")) {
    loaded.zeros = synthesize_zero_points(loaded.scales, bits);
  }
  if (!QC_MUTANT("rdna3-moe-n-first-layout")) {
    loaded.codes = transposed(loaded.codes);
    loaded.scales = transposed(loaded.scales);
  }
  if (!QC_MUTANT("ct-moe-zero-points-not-transposed")) loaded.zeros = transposed(loaded.zeros);

  for (std::uint32_t& word : loaded.zeros.as<std::uint32_t>()) word = each_less_one(word, bits);
  if (bits == 4 && !QC_MUTANT("export-nibble-order-contradicts-config")) {
    for (std::uint32_t& word : loaded.codes.as<std::uint32_t>()) word = shuffled(word);
  }
  return {bits,
          DeviceTensor(loaded.codes),
          DeviceTensor(loaded.scales),
          DeviceTensor(loaded.zeros),
          DeviceTensor(loaded.group_map),
          !scheme.has_integer_codes()};
}

}  // namespace builtin::moe
