#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include <fmt/core.h>

#include "suites/tools/audit/values/module_rules.hpp"

namespace qc::audit {
namespace {

/// How often each value occurs among packed codes of at most 8 bits.
class Histogram {
 public:
  explicit Histogram(Index bits) : bits_(bits) {}

  /// Takes the first `count` codes of a stream of bits, low bits first.
  void add(std::span<const std::byte> stream, Index count) {
    // Eight codes fill `bits_` bytes. Symmetric zero points repeat, and are unpacked once.
    for (Index at = 0; count > 0;) {
      const auto eight = stream.subspan(at, std::min(bits_, std::ssize(stream) - at));
      const auto rest = stream.subspan(at, count / 8 * bits_);
      const bool repeats = at == 0 && count >= 16 &&
                           std::memcmp(rest.data(), &rest[bits_], rest.size() - bits_) == 0;
      const Index times = repeats ? count / 8 : 1;
      std::uint64_t word = 0;
      std::memcpy(&word, eight.data(), eight.size());
      for (Index code = 0; code < std::min<Index>(8, count); ++code, word >>= bits_)
        counts_[word & (levels() - 1)] += times;
      at += times * bits_;
      count -= times * 8;
    }
  }

  Index levels() const { return Index{1} << bits_; }
  Index total() const { return std::reduce(counts_.begin(), counts_.end()); }
  bool holds_only(Index value) const { return counts_[value] == total(); }
  /// The mean of the values after `offset` is added to each, with a wrap, and that mean's variance.
  std::pair<double, double> mean(Index offset) const {
    const auto count = static_cast<double>(total());
    double sum = 0;
    double squares = 0;
    for (Index stored = 0; stored < levels(); ++stored) {
      const auto value = static_cast<double>((stored + offset) % levels());
      sum += value * static_cast<double>(counts_[stored]);
      squares += value * value * static_cast<double>(counts_[stored]);
    }
    return {sum / count, (squares / count - sum * sum / count / count) / count};
  }

 private:
  Index bits_;
  std::array<Index, 256> counts_{};
};

/// Counts GPTQ's zero points, up to a number of bytes. A row of them may end within a word.
Histogram histogram_of(const TensorData& zeros, Index bits, Index outputs, Index most_bytes) {
  const Index row_bytes = zeros.shape.back() * size_of(zeros.dtype);
  const Index rows = std::min(zeros.bytes.count / row_bytes, ceil_div(most_bytes, row_bytes));
  Histogram histogram(bits);
  const auto add_rows = [&](std::span<const std::byte> piece) {
    for (Index at = 0; at < std::ssize(piece); at += row_bytes)
      histogram.add(piece.subspan(at, row_bytes), outputs);
  };
  zeros.read({0, rows * row_bytes}, add_rows, ceil_div(kPieceBytes, row_bytes) * row_bytes);
  return histogram;
}

/// Trained weights have a mean that is a small part of a step, so a zero point that is off by one
/// shows in it. At 8 bits a step is too fine for that. Three-bit codes straddle distant words, and
/// are sampled in the first row of words, where ten lie whole.
void sample_mean_weight(const ModuleData& data, const TensorData& zeros, ZeroPointSample& sample) {
  constexpr Index kSampleBytes = 2048;
  constexpr Index kWordBytes = 4;
  const TensorData& codes = *data.weights();
  Histogram of_codes(sample.bits);
  const Index bytes = std::min(kSampleBytes, data.size->rows * kWordBytes);
  codes.read({0, bytes}, [&](std::span<const std::byte> words) {
    for (Index at = 0; at < std::ssize(words); at += kWordBytes)
      of_codes.add(words.subspan(at, kWordBytes), 8 * kWordBytes / sample.bits);
  });
  const auto [code, of_code] = of_codes.mean(0);
  const auto [zero, of_zero] =
      histogram_of(zeros, sample.bits, data.size->rows, kSampleBytes).mean(sample.offset);
  sample.mean_weight = code - zero;
  sample.variance = of_code + of_zero;
}

/// Finds an int32 zero point that is outside the range of codes of a byte, with a sign or not.
std::optional<Fault> out_of_range_in(const TensorData& zeros) {
  std::optional<Fault> fault;
  if (zeros.dtype != DType::kI32) return fault;
  zeros.read_int32({0, zeros.bytes.count}, [&](Index zero) {
    if (fault || (zero >= -128 && zero <= 255)) return;
    fault = Fault{"zero-points", "range",
                  fmt::format("Its {} holds {}, which no code can be.", zeros.name, zero)};
  });
  return fault;
}

Fault not_symmetric(const TensorData& zeros, const std::string& where) {
  return {
      "zero-points", "not symmetric",
      fmt::format("The config says symmetric, but its {} are not all the middle code{}. Kernels "
                  "for symmetric weights do not read them.",
                  zeros.name, where)};
}

std::string convention_message(const ZeroPointSample& sample, const std::string& evidence) {
  return fmt::format(
      "Its {} follow GPTQ's version {}, but the config says version {}: {}. Every weight is then "
      "read one step too {}. Correct the format that the config states, or convert the zero "
      "points.",
      sample.tensor, 1 + sample.offset, 2 - sample.offset, evidence,
      sample.offset == 1 ? "low" : "high");
}

}  // namespace

std::optional<ZeroPointSample> check_zero_points(const ModuleData& data, Faults& faults) {
  if (data.scheme == nullptr || data.weights() == nullptr) return std::nullopt;
  if (const TensorData* zero = data.find(TensorUse::kInputZeroPoint))
    faults.add(out_of_range_in(*zero));
  const Quantization& weights = data.scheme->weights;
  const TensorData* zeros = data.find(TensorUse::kZeroPoints);
  if (zeros == nullptr || weights.element != Element::kInteger) return std::nullopt;

  const bool packed = data.weights()->dtype == DType::kI32;
  const std::optional<Index> offset = zero_point_offset(*data.scheme);
  if (weights.symmetric && !offset) {
    const auto is_off = [&](const Tally& tally) {
      return packed ? !tally.all_alike() : !tally.all_zero();
    };
    if (zeros->any(is_off)) faults.add(not_symmetric(*zeros, zeros->in_experts(is_off)));
    return std::nullopt;
  }
  if (!packed) {
    faults.add(out_of_range_in(*zeros));
    return std::nullopt;
  }
  // In version 1 a stored 0 is the zero point 1, which is a usual one at two bits.
  if (zeros->any(&Tally::all_zero) && (!offset || weights.bits > 2)) {
    faults.add(
        Fault{"zero-points", "unfilled",
              fmt::format("Its {} are all 0{}, which leaves next to no weight negative. They "
                          "were never filled.",
                          zeros->name, zeros->in_experts(&Tally::all_zero))});
    return std::nullopt;
  }
  if (!offset || !data.size) return std::nullopt;

  ZeroPointSample sample{.offset = *offset, .tensor = zeros->name, .bits = weights.bits};
  if (!weights.symmetric) {
    if (weights.bits <= 4) sample_mean_weight(data, *zeros, sample);
    return sample;
  }
  const Histogram stored = histogram_of(*zeros, weights.bits, data.size->rows, zeros->bytes.count);
  const Index middle = stored.levels() / 2;
  sample.is_other_convention = stored.holds_only(middle - (1 - *offset));
  if (!sample.is_other_convention && !stored.holds_only(middle - *offset))
    faults.add(not_symmetric(*zeros, ""));
  return sample;
}

void check_convention(const Model& model,
                      const std::vector<std::optional<ZeroPointSample>>& samples,
                      Findings& findings) {
  std::vector<std::size_t> certain;
  std::vector<std::size_t> sampled;
  double sum = 0;
  double variance = 0;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    if (!samples[i]) continue;
    if (samples[i]->is_other_convention) certain.push_back(i);
    if (samples[i]->variance <= 0) continue;
    sampled.push_back(i);
    sum += samples[i]->mean_weight;
    variance += samples[i]->variance;
  }
  const auto report_all = [&](const std::vector<std::size_t>& modules,
                              const std::string& evidence) {
    const std::string message = convention_message(*samples[modules.front()], evidence);
    for (const std::size_t module : modules)
      findings.error("zero-points", model.modules[module].name(), message, "convention");
  };
  if (!certain.empty()) {
    const ZeroPointSample& first = *samples[certain.front()];
    const Index middle = Index{1} << (first.bits - 1);
    report_all(certain, fmt::format("each is stored as {}, where {} is due",
                                    middle - (1 - first.offset), middle - first.offset));
  } else if (!sampled.empty()) {
    // The mean is near 0 under the right convention, and near a whole step under the wrong one. It
    // must be nearer to that by a margin, and past half a step by four standard errors.
    const auto count = static_cast<double>(sampled.size());
    const double mean = sum / count;
    const double shift = samples[sampled.front()]->offset == 1 ? -mean : mean;
    if (shift > std::max(0.7, 0.5 + 4 * std::sqrt(variance) / count))
      report_all(sampled, fmt::format("the mean weight is {:+.2f} steps, where 0 is due", mean));
  }
}

}  // namespace qc::audit
