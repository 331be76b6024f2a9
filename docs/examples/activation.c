/* A MoE layer's activation as a quantcheck plug-in: SiLU(gate) * up. */
#include <math.h>
#include <quantcheck/plugin.h>

/* x is [rows, 2 * width], with gate before up, and y is [rows, width]. */
static void silu_and_mul(const float* x, float* y, int64_t rows, int64_t width) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* gate = x + 2 * row * width;
    const float* up = gate + width;
    for (int64_t i = 0; i < width; ++i) y[row * width + i] = gate[i] / (1 + expf(-gate[i])) * up[i];
  }
}

static qc_status activation(qc_call* call) {
  const float* x = call->tensor(call, "input")->data;
  const qc_tensor* y = call->tensor(call, "output");
  silu_and_mul(x, y->data, y->shape[0], y->shape[1]); /* Call your kernel here. */
  return QC_OK;
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  registry->offer(registry, "moe.activation", activation);
  /* What your kernel supports. float16 and bfloat16 come as uint16_t. */
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
