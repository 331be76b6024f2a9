#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include <quantcheck/mutation.hpp>

#include "builtin/dispatch/architectures.hpp"
#include "builtin/linear/block_matmul.hpp"
#include "builtin/support/errors.hpp"
#include "runtime/device.hpp"

namespace builtin::kquant {
namespace {

constexpr auto kFormats = std::to_array<Format>({
    {"q4_k", Type::kQ4K, Q4K::kValues, Q4K::kBytes, true},
    {"q6_k", Type::kQ6K, Q6K::kValues, Q6K::kBytes, true},
    {"q5_k", Type::kQ5K, Q5K::kValues, Q5K::kBytes, false},
    {"q3_k", Type::kQ3K, Q3K::kValues, Q3K::kBytes, false},
    {"q4_0", Type::kQ40, Q40::kValues, Q40::kBytes, false},
    {"q8_0", Type::kQ80, Q80::kValues, Q80::kBytes, false},
    {"mxfp4", Type::kMxfp4, Mxfp4::kValues, Mxfp4::kBytes, false},
});

std::map<Type, std::int64_t> launch_counts;

bool takes_wmma(const Format& format, int size_m, int size_n) {
  return format.has_wmma && size_m >= kTile && size_n >= kTile && wmma_switched_on() &&
         matmul_admits(runtime::device().architecture);
}

int wave_size() {
  if (QC_MUTANT("host-assumes-wave64")) return 64;
  if (QC_MUTANT("wave32-grid-on-wave64")) return 32;
  const runtime::DeviceInfo& device = runtime::device();
  if (QC_MUTANT("rdna35-members-missing-from-macro") &&
      (device.architecture.starts_with("gfx1152") || device.architecture.starts_with("gfx1153")))
    return 64;
  return device.wave_size;
}

/// A small batch waits on memory, so it asks for several short blocks at once.
int blocks_in_step(const Format& format, int size_m) {
  if (size_m >= kTile || format.values != Q80::kValues) return 1;
  return QC_MUTANT("tile-ratio-has-no-kernel") ? 512 / format.values : kLongStep;
}

/// Points the weights at the returned copy, which has zeros after its last row. An engine leaves
/// that room when it allocates them.
runtime::DeviceBuffer pad(const Format& format, Weights& weights, int padded_k) {
  if (padded_k == weights.size_k) return {};
  const auto bytes_of = [&](std::int64_t values) { return values / format.values * format.bytes; };
  const std::int64_t bytes = weights.size_n * bytes_of(weights.size_k);
  runtime::DeviceBuffer copy(bytes + bytes_of(padded_k - weights.size_k));
  runtime::check(hipMemset(copy.data(), 0, copy.size()), "padding weights");
  runtime::check(hipMemcpy(copy.data(), weights.bytes, bytes, hipMemcpyDeviceToDevice),
                 "copying weights");
  weights.bytes = reinterpret_cast<const std::uint8_t*>(copy.data());
  return copy;
}

Weights weights_of(const Format& format, const DeviceTensor& stored, std::int64_t expert,
                   const MatrixView& input, const MatrixView& output) {
  const std::int64_t row_bytes = stored.shape().back();
  refuse_unless(
      input.cols % format.values == 0 && row_bytes == input.cols / format.values * format.bytes,
      "{} bytes are not {} weights in {} blocks", row_bytes, input.cols, format.name);
  return {format.type, stored.data<std::uint8_t>() + expert * output.cols * row_bytes,
          static_cast<int>(output.cols), static_cast<int>(input.cols)};
}

void multiply(const Format& format, Weights weights, int size_m, const Rows& input,
              const Rows& output) {
  const int step = blocks_in_step(format, size_m);
  const int blocks = blocks_for(weights.size_k / format.values, step) * step;
  const int cols = blocks * format.values;
  runtime::DeviceBuffer copy;
  QC_UNLESS_BUG("overread-nan-times-zero") copy = pad(format, weights, cols);

  const DeviceTensor codes(QC_INT8, {size_m, cols});
  const DeviceTensor scales(QC_FLOAT32, {size_m, blocks});
  const DeviceTensor sums(QC_INT32, {size_m, cols / kSlice});
  const Activations activations{codes.data<std::int8_t>(),
                                scales.data<float>(),
                                sums.data<int>(),
                                size_m,
                                cols,
                                format.values};
  quantize(input, activations);

  Tiled corner;
  if (takes_wmma(format, size_m, weights.size_n)) {
    corner = {size_m / kTile * kTile, weights.size_n / kTile * kTile};
    ++launch_counts[format.type];
    multiply_tiles(activations, weights, output, corner);
  }
  multiply_scalar(activations, weights, output, corner, {step, wave_size()});
}

/// Slots are grouped by expert on the host, since the size of each group chooses its kernels.
std::vector<int> download_ids(const DeviceTensor& ids) {
  std::vector<int> values(element_count(ids.shape()));
  runtime::check(
      hipMemcpy(values.data(), ids.data<int>(), values.size() * sizeof(int), hipMemcpyDeviceToHost),
      "reading expert ids");
  return values;
}

}  // namespace

std::span<const Format> formats() {
  return kFormats;
}

const Format& format_named(const std::string& name) {
  const auto found = std::ranges::find(kFormats, name, &Format::name);
  refuse_unless(found != kFormats.end(), "there is no kernel for weights of type '{}'", name);
  return *found;
}

std::int64_t wmma_launches(Type type) {
  return launch_counts[type];
}

void matmul(const Format& format, const DeviceTensor& weights, const MatrixView& input,
            const MatrixView& output) {
  multiply(format, weights_of(format, weights, 0, input, output), static_cast<int>(input.rows),
           {input}, {output});
}

void matmul_id(const Format& format, const DeviceTensor& weights, const DeviceTensor& expert_ids,
               const MatrixView& input, const MatrixView& output) {
  std::map<int, std::vector<int>> slots_by_expert;
  for (int slot = 0; const int expert : download_ids(expert_ids))
    slots_by_expert[expert].push_back(slot++);
  const auto slots_per_row = static_cast<int>(output.rows / input.rows);

  for (const auto& [expert, slots] : slots_by_expert) {
    ensure(expert >= 0 && expert < weights.size(0), "{} is an expert", expert);
    const runtime::DeviceBuffer buffer(slots.data(), slots.size() * sizeof(int));
    const auto* on_device = reinterpret_cast<const int*>(buffer.data());
    multiply(format, weights_of(format, weights, expert, input, output),
             static_cast<int>(slots.size()), {input, on_device, slots_per_row},
             {output, on_device});
  }
}

}  // namespace builtin::kquant
