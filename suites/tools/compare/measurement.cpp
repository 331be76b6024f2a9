#include "suites/tools/compare/measurement.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "references/ops/fast/instruction_set.hpp"

namespace qc::compare {
namespace {

constexpr Index kRun = 32;
/// A run counts only if its e² is this share of its w².
constexpr float kGrossError = 0.2F;
/// AWQ's search clips a group to half its range at most, and others cut off what lies some standard
/// deviations out. A group that kept less than either was not clipped.
constexpr float kLeastKeptShare = 0.4F;
constexpr float kLeastKeptDeviations = 3;
/// Scales are rounded too, and some to a grid that the largest sets. So a row of very small weights
/// may be off by this share of the matrix's usual error.
constexpr double kSharedNoise = 0.02;

/// What the ends of a group's range count for. Codes of two bits have little else, and keep them.
constexpr float kWeightOfEnds = 0.01F;
constexpr float kCoarseCodes = 0.1F;

constexpr std::array kAllSums{&Sums::stored, &Sums::original, &Sums::product, &Sums::inner,
                              &Sums::error,  &Sums::kept,     &Sums::drift,   &Sums::noise};

/// The columns in the order of their groups.
struct Grouping {
  Grouping(Index cols, const Precision& precision) {
    if (!precision.group_map) {
      const Index size = precision.group_size == 0 ? cols : precision.group_size;
      for (Index first = 0; first < cols; first += size)
        groups.push_back({first, std::min(size, cols - first)});
      return;
    }
    const std::vector<Index> map = precision.group_map();
    order.resize(cols);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](Index col) { return std::pair(map[col], col); });
    for (Index at = 0; at < cols; ++at) {
      if (at == 0 || map[order[at]] != map[order[at - 1]]) groups.push_back({at, 0});
      ++groups.back().count;
    }
  }

  void sort(Values& values, Values& scratch) const {
    if (order.empty()) return;
    for (Index at = 0; const Index col : order) scratch[at++] = values[col];
    values.swap(scratch);
  }
  void unsort(Values& values) const {
    const Values sorted = values;
    for (Index at = 0; const Index col : order) values[col] = sorted[at++];
  }

  /// Empty if the groups are runs.
  std::vector<Index> order;
  std::vector<Range> groups;
};

class Pass {
 public:
  Pass(Index rows, Index cols, const Precision& precision)
      : precision_(precision),
        grouping_(cols, precision),
        result_{Sums(rows), Sums(cols)},
        kept_(cols),
        noise_(Values::Zero(cols)),
        weights_(Values::Ones(cols)),
        error_(cols) {
    result_.offsets = result_.worst_runs = result_.worst_flat_runs = result_.best_runs =
        result_.peaks = Values::Zero(rows);
  }

  void add(Index row, Values& stored, Values& original) {
    const float squares = original.square().sum();
    result_.original_is_finite &= std::isfinite(squares);
    if (!std::isfinite(squares)) return;
    if (!std::isfinite(stored.square().sum())) return result_.rows_not_finite.push_back(row);
    grouping_.sort(stored, kept_);
    grouping_.sort(original, kept_);
    vectorized([&] {
      const float peak =
          precision_.quantized ? clip(stored, original, std::sqrt(squares / original.size())) : 0;
      add_sums(row, stored.data(), original.data(),
               (precision_.quantized ? kept_ : original).data());
      result_.peaks[row] = peak * original.size() / result_.rows.noise[row];
    });
    add_runs(row, stored, original);
  }

  Measurement finish() && {
    for (const auto sums : kAllSums) grouping_.unsort(result_.cols.*sums);
    for (Values* noise : {&result_.rows.noise, &result_.cols.noise})
      *noise += kSharedNoise * kSharedNoise * total(*noise) / noise->size();
    return std::move(result_);
  }

 private:
  /// Sets kept_ and weights_, and noise_ to what each group's reach explains. Gives its peak.
  float clip(const Values& stored, const Values& original, float deviation) {
    const auto limit = [&](float stored_end, float original_end) {
      const float least =
          std::min(kLeastKeptShare * original_end, kLeastKeptDeviations * deviation);
      return stored_end > least && original_end > 0 ? stored_end : std::max(original_end, 0.0F);
    };
    const float of_ends = precision_.of_reach < kCoarseCodes ? kWeightOfEnds : 1;
    const float* q = stored.data();
    const float* w = original.data();
    float* kept = kept_.data();
    float* weights = weights_.data();
    float* noises = noise_.data();
    float peak = 0;
    for (const Range group : grouping_.groups) {
      const auto ours = stored.segment(group.first, group.count);
      const auto theirs = original.segment(group.first, group.count);
      const float top = ours.maxCoeff();
      const float bottom = ours.minCoeff();
      const float above = std::max(theirs.maxCoeff(), 0.0F);
      const float below = std::max(-theirs.minCoeff(), 0.0F);
      const float high = limit(top, above);
      const float low = -limit(-bottom, below);
      const float reach = precision_.symmetric ? std::max(above, below) : (above + below) / 2;
      const float noise = precision_.of_reach * precision_.of_reach * reach * reach;
      const Index end = group.end();
#pragma omp simd
      for (Index col = group.first; col < end; ++col) {
        const float capped = w[col] < high ? w[col] : high;
        kept[col] = capped > low ? capped : low;
        weights[col] = q[col] < top && q[col] > bottom ? 1 : of_ends;
        noises[col] = noise;
      }
      peak = std::max(peak, noise);
    }
    return peak;
  }

  /// Leaves each weight's e² in error_, and its whole noise in noise_.
  void add_sums(Index row, const float* q, const float* w, const float* k) {
    const float of_value = precision_.of_value * precision_.of_value;
    const float absolute = precision_.absolute * precision_.absolute;
    const float of_groups = precision_.quantized ? 1 : 0;
    std::array<float*, kAllSums.size()> down{};
    for (std::size_t i = 0; i < down.size(); ++i) down[i] = (result_.cols.*kAllSums[i]).data();
    float* errors = error_.data();
    float* noises = noise_.data();
    const float* weights = weights_.data();
    const Index cols = error_.size();
    float qq = 0, ww = 0, qw = 0, inner = 0, ee = 0, kk = 0, ek = 0, noise = 0, offset = 0;
#pragma omp simd reduction(+ : qq, ww, qw, inner, ee, kk, ek, noise, offset)
    for (Index col = 0; col < cols; ++col) {
      const float e = q[col] - k[col];
      const auto add = [col](float& along, float* across, float term) {
        along += term;
        across[col] += term;
      };
      errors[col] = e * e;
      noises[col] = of_groups * noises[col] + of_value * w[col] * w[col] + absolute;
      add(qq, down[0], q[col] * q[col]);
      add(ww, down[1], w[col] * w[col]);
      add(qw, down[2], weights[col] * q[col] * w[col]);
      add(inner, down[3], weights[col] * w[col] * w[col]);
      add(ee, down[4], errors[col]);
      add(kk, down[5], k[col] * k[col]);
      add(ek, down[6], e * k[col]);
      add(noise, down[7], noises[col]);
      offset += e;
    }
    for (std::size_t i = 0; const float sum : {qq, ww, qw, inner, ee, kk, ek, noise})
      (result_.rows.*kAllSums[i++])[row] = sum;
    result_.offsets[row] = offset;
  }

  void add_runs(Index row, const Values& stored, const Values& original) {
    // A group of very small weights may be lost whole, as when its scale rounds to zero.
    const float least_noise = result_.rows.noise[row] * kRun / error_.size() / 4;
    for (Index first = 0; first + kRun <= error_.size(); first += kRun) {
      const float error = error_.segment<kRun>(first).sum();
      if (precision_.quantized) {
        const auto kept = kept_.segment<kRun>(first);
        const float drift = ((stored.segment<kRun>(first) - kept) * kept).sum();
        if (drift != 0) result_.error_of_gains += drift * (drift / kept.square().sum());
      }
      const float noise = std::max(least_noise, noise_.segment<kRun>(first).sum());
      result_.best_runs[row] =
          first == 0 ? error / noise : std::min(result_.best_runs[row], error / noise);
      if (error <= 4 * noise || error <= kGrossError * original.segment<kRun>(first).square().sum())
        continue;
      const auto is_flat = [&](Index start) {
        return start >= 0 && (stored.segment<kRun>(start) == stored[start]).all();
      };
      const bool flat = is_flat(first);
      const bool shrunk =
          stored.segment<kRun>(first).square().sum() < original.segment<kRun>(first).square().sum();
      if (precision_.weighted && shrunk && !(flat && is_flat(first - kRun))) continue;
      float& worst = (flat ? result_.worst_flat_runs : result_.worst_runs)[row];
      worst = std::max(worst, error / noise);
    }
  }

  const Precision& precision_;
  Grouping grouping_;
  Measurement result_;
  Values kept_;
  Values noise_;
  Values weights_;
  Values error_;
};

double share(double part, double whole) {
  return whole > 0 ? part / whole : 0;
}

}  // namespace

Sums::Sums(Index count) {
  for (const auto sums : kAllSums) this->*sums = Values::Zero(count);
}

Values Sums::factors() const {
  return (inner > 0).select(product / inner, 1);
}

Values Sums::gains() const {
  return (kept > 0).select(1 + drift / kept, 1);
}

double total(const Values& sums) {
  return sums.cast<double>().sum();
}

double Measurement::error() const {
  return std::sqrt(share(total(rows.error), total(rows.original)));
}

double Measurement::explained() const {
  return std::sqrt(share(total(rows.noise), total(rows.original)));
}

double Measurement::factor() const {
  return share(total(rows.product), total(rows.inner));
}

double Measurement::gain() const {
  return 1 + share(total(rows.drift), total(rows.kept));
}

double Measurement::offset() const {
  return share(total(offsets), total((12.0F * cols.noise.size() * rows.noise).sqrt()));
}

Measurement measure(const Matrix& stored, const Matrix& original, const Precision& precision) {
  Pass pass(stored.rows, stored.cols, precision);
  const ReadRow read_stored = stored.open();
  const ReadRow read_original = original.open();
  Values ours(stored.cols);
  Values theirs(stored.cols);
  for (Index row = 0; row < stored.rows; ++row) {
    read_stored(row, ours);
    read_original(row, theirs);
    pass.add(row, ours, theirs);
  }
  return std::move(pass).finish();
}

}  // namespace qc::compare
