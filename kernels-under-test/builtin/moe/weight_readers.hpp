// How the grouped GEMM reads each kind of weights. A reader is made for one output of one expert,
// and gives its weights eight inputs at a time.
#pragma once

#include <cstdint>

#include <quantcheck/mutation.hpp>

#include "builtin/moe/kernels.hpp"
#include "builtin/support/fp8.hpp"

namespace builtin::moe {

struct WeightsView {
  /// Rows are [E, K/P] words, or [E, K] floats.
  MatrixView codes;
  /// Rows are [E, G].
  MatrixView scales;
  /// Null if the codes are small floats.
  const std::uint32_t* zeros;
  const int* group_map;
  int size_k;
  int groups;
  int fused_projections;
};

class FloatReader {
 public:
  __device__ FloatReader(const WeightsView& view, std::int64_t expert, int output)
      : view_(view), first_row_(expert * view.size_k), output_(output) {}

  __device__ void read(int first_input, float (&weights)[kSizeMultiple]) const {
    for (int i = 0; i < kSizeMultiple; ++i) {
      weights[i] = view_.codes.load(first_row_ + first_input + i, output_);
    }
  }

 private:
  const WeightsView& view_;
  std::int64_t first_row_;
  int output_;
};

template <int Bits>
class PackedReader {
 public:
  __device__ PackedReader(const WeightsView& view, std::int64_t expert, int output)
      : view_(view),
        expert_(expert),
        size_n_(view.codes.cols),
        output_(output),
        words_(static_cast<const std::uint32_t*>(view.codes.data) +
               expert * (view.size_k / kPerWord) * size_n_ + output) {
    if (view.group_map == nullptr) return;
    const std::int64_t projection = output / (size_n_ / view.fused_projections);
    group_map_ = view.group_map + (expert * view.fused_projections + projection) * view.size_k;
  }

  __device__ void read(int first_input, float (&weights)[kSizeMultiple]) {
    if (group_map_ == nullptr) enter_group(first_input / (view_.size_k / view_.groups));
    for (int i = 0; i < kSizeMultiple; ++i) {
      if (group_map_ != nullptr) enter_group(group_map_[first_input + i]);
      const std::uint32_t word = words_[(first_input / kPerWord + i / kPerWord) * size_n_];
      const int slot = Bits == 4 ? i / 2 + 4 * (i % 2) : i % kPerWord;
      weights[i] = scale_ * level_of(code_at(word, slot));
    }
  }

 private:
  static constexpr int kPerWord = 32 / Bits;
  static constexpr int kMask = (1 << Bits) - 1;

  __device__ static int code_at(std::uint32_t word, int slot) {
    return static_cast<int>(word >> (slot * Bits)) & kMask;
  }

  __device__ float level_of(int code) const {
    if (view_.zeros != nullptr) return static_cast<float>(code - zero_);
    return Bits == 4 ? e2m1_to_float(code) : fp8_to_float(Fp8Type::kE4m3fn, code);
  }

  __device__ void enter_group(int group) {
    if (group == group_) return;
    group_ = group;
    const std::int64_t row = expert_ * view_.groups + group;
    scale_ = view_.scales.load(row, output_);
    if (view_.zeros == nullptr) return;
    const std::uint32_t zeros = view_.zeros[(row * size_n_ + output_) / kPerWord];
    const int slot = QC_MUTANT("packed-zero-points-not-unpacked") ? 0 : output_ % kPerWord;
    zero_ = code_at(zeros, slot) + 1;
    // A zero point of 0 is stored as the highest code.
    QC_UNLESS_BUG("awq-zero-minus-one-wraps") zero_ &= kMask;
  }

  const WeightsView& view_;
  std::int64_t expert_;
  std::int64_t size_n_;
  int output_;
  const std::uint32_t* words_;
  const int* group_map_ = nullptr;
  int group_ = -1;
  float scale_ = 0;
  int zero_ = 0;
};

}  // namespace builtin::moe
