#include "generators/space/random.hpp"

#include <numbers>
#include <numeric>

#include <fmt/core.h>

namespace qc {

Random Random::fork(std::string_view label, Index number) const {
  Random child = *this;
  for (const char letter : label) child.state_ = child.bits() ^ static_cast<unsigned char>(letter);
  child.state_ = child.bits() ^ number;
  child.state_ = child.bits();
  return child;
}

// SplitMix64 (Steele, Lea and Flood, 2014).
std::uint64_t Random::bits() {
  std::uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
  mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
  return mixed ^ (mixed >> 31);
}

double Random::uniform(double low, double high) {
  return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
}

double Random::normal() {
  // A sum of four uniform numbers needs no math library, whose last digits differ between systems.
  double sum = 0;
  for (int term = 0; term < 4; ++term) sum += uniform(-0.5, 0.5);
  return sum * std::numbers::sqrt3;
}

std::vector<Index> Random::permutation(Index count) {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (Index i = count; i > 1; --i) std::swap(order[i - 1], order[below(i)]);
  return order;
}

Tensor Random::normal_tensor(DType dtype, const Shape& shape, double deviation) {
  return Tensor::generate(dtype, shape, [&](Index) { return deviation * normal(); });
}

std::string digest_of(std::string_view text) {
  return fmt::format("{:016x}", Random(0).fork(text).bits());
}

}  // namespace qc
