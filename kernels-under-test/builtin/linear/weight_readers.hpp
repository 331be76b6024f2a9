// How the GEMMs read each kind of weights. A reader is made for one output of one expert,
// and gives its weights eight inputs at a time.
#pragma once

#include <cstdint>

#include <quantcheck/mutation.hpp>

#include "builtin/linear/kernel_weights.hpp"

namespace builtin {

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
        group_size_(view.size_k / view.groups),
        levels_(view.levels),
        words_(static_cast<const std::uint32_t*>(view.codes.data) +
               expert * (view.size_k / kPerWord) * size_n_ + output) {
    if (view.group_map == nullptr) return;
    const std::int64_t projection = output / (size_n_ / view.fused_projections);
    group_map_ = view.group_map + (expert * view.fused_projections + projection) * view.size_k;
  }

  __device__ void read(int first_input, float (&weights)[kSizeMultiple]) {
    if (group_map_ == nullptr) enter_group(first_input / group_size_);
    for (int i = 0; i < kSizeMultiple; ++i) {
      if (group_map_ != nullptr) enter_group(group_map_[first_input + i]);
      weights[i] = scale_ * level_at(first_input, i);
    }
  }

  /// Without their scale(), for eight integer codes of one group.
  __device__ void read_integers(int first_input, int (&levels)[kSizeMultiple]) {
    enter_group(group_map_ == nullptr ? first_input / group_size_ : group_map_[first_input]);
    for (int i = 0; i < kSizeMultiple; ++i) levels[i] = static_cast<int>(level_at(first_input, i));
  }
  __device__ float scale() const { return scale_; }

 private:
  static constexpr int kPerWord = 32 / Bits;
  static constexpr int kMask = (1 << Bits) - 1;

  __device__ static int code_at(std::uint32_t word, int slot) {
    return static_cast<int>(word >> (slot * Bits)) & kMask;
  }

  __device__ float level_at(int first_input, int i) const {
    const std::uint32_t word = words_[(first_input / kPerWord + i / kPerWord) * size_n_];
    const int code = code_at(word, Bits == 4 ? i / 2 + 4 * (i % 2) : i % kPerWord);
    return levels_ == nullptr ? static_cast<float>(code - zero_) : levels_[code];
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
  int group_size_;
  const float* levels_;
  const std::uint32_t* words_;
  const int* group_map_ = nullptr;
  int group_ = -1;
  float scale_ = 0;
  int zero_ = 0;
};

}  // namespace builtin
