// The kquant.* operations, and what they support.

#include <vector>

#include "builtin/dispatch/architectures.hpp"
#include "builtin/linear/block_matmul.hpp"
#include "builtin/moe/kernels.hpp"
#include "builtin/support/call.hpp"
#include "runtime/device.hpp"

namespace builtin::kquant {
namespace {

/// Slots are grouped by expert on the host, since the size of each group chooses its kernels.
std::vector<int> download_ids(const DeviceTensor& ids) {
  std::vector<int> values(element_count(ids.shape()));
  runtime::check(
      hipMemcpy(values.data(), ids.data<int>(), values.size() * sizeof(int), hipMemcpyDeviceToHost),
      "reading expert ids");
  return values;
}

/// The left or the right half of a float32 matrix.
MatrixView half_of(const DeviceTensor& tensor, int half) {
  MatrixView view = tensor.matrix();
  view.cols /= 2;
  view.data = tensor.data<float>() + half * view.cols;
  return view;
}

void run_matmul(Call& call) {
  matmul(format_named(call.text("type")), call.tensor("weights"), call.tensor("input").matrix(),
         call.tensor("output").matrix());
}

void run_matmul_id(Call& call) {
  matmul_id(format_named(call.text("type")), call.tensor("weights"),
            download_ids(call.tensor("topk_ids")), call.tensor("input").matrix(),
            call.tensor("output").matrix());
}

void run_experts(Call& call) {
  const std::vector<int> ids = download_ids(call.tensor("topk_ids"));
  const MatrixView input = call.tensor("input").matrix();
  const DeviceTensor gate = call.tensor("gate");
  const auto per_slot = [&](std::int64_t width) {
    return DeviceTensor(QC_FLOAT32, {std::ssize(ids), width});
  };

  const DeviceTensor gate_up = per_slot(2 * gate.size(1));
  matmul_id(format_named(call.text("gate_type")), gate, ids, input, half_of(gate_up, 0));
  matmul_id(format_named(call.text("up_type")), call.tensor("up"), ids, input, half_of(gate_up, 1));
  const DeviceTensor activated = per_slot(gate.size(1));
  moe::silu_and_multiply(gate_up, activated);
  const DeviceTensor outputs = per_slot(input.cols);
  matmul_id(format_named(call.text("down_type")), call.tensor("down"), ids, activated.matrix(),
            outputs.matrix());
  moe::weighted_sum(outputs, call.tensor("topk_weights"), call.tensor("output"));
}

void admits(Call& call) {
  const std::string architecture = call.text("arch");
  call.fact("matmul", matmul_admits(architecture) ? "1" : "0");
  call.fact("attention", attention_admits(architecture) ? "1" : "0");
}

void launches(Call& call) {
  for (const Format& format : formats())
    call.fact(std::string(format.name), std::to_string(wmma_launches(format.type)));
}

void register_operations(Registry& registry) {
  registry.offer<run_matmul>("kquant.matmul");
  registry.offer<run_matmul_id>("kquant.matmul_id");
  registry.offer<run_experts>("kquant.experts");
  registry.offer<admits>("kquant.admits");
  registry.offer<launches>("kquant.launches");

  registry.declare("kquant.numerics", "float32");
  registry.declare("kquant.row_strides", "input output");
  registry.declare("kquant.types", "q4_k q6_k q5_k q3_k q4_0 q8_0 mxfp4");
  registry.declare("kquant.activations_256", "q8_k");
  registry.declare("kquant.activations_32", "q8_0");
  registry.declare("kquant.tile_m", kTile);
  registry.declare("kquant.tile_n", kTile);

  // What the gates are meant to do. None of it is read from them.
  registry.declare("kquant.wmma_types", "q4_k q6_k");
  registry.declare("kquant.matmul_archs", "gfx1100 gfx1200 gfx1201");
  registry.declare("kquant.attention_archs", "gfx1200* gfx1201*");
  registry.declare("kquant.scalar_switch", std::string(kWmmaSwitch) + "=0");
  registry.declare("kquant.arch", runtime::device().architecture);
#ifndef QUANTCHECK_ROCM
  registry.declare("kquant.emulates", "gfx1100 gfx1201 gfx1101 gfx1030 gfx1152 gfx942");
#endif
}

const Family kFamily(register_operations);

}  // namespace
}  // namespace builtin::kquant
