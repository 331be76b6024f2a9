/* A quantizer of activations as a quantcheck plug-in: int8, with one scale for each token. */
#include <math.h>
#include <quantcheck/plugin.h>

/* x and codes are [rows, width], and scales is [rows]. */
static void quantize_rows(const float* x, int8_t* codes, float* scales, int64_t rows,
                          int64_t width) {
  for (int64_t row = 0; row < rows; ++row) {
    float amax = 1e-10F;
    for (int64_t i = row * width; i < (row + 1) * width; ++i) amax = fmaxf(amax, fabsf(x[i]));
    scales[row] = amax / 127;
    for (int64_t i = row * width; i < (row + 1) * width; ++i)
      codes[i] = (int8_t)rintf(x[i] / scales[row]);
  }
}

static qc_status quantize(qc_call* call) {
  const qc_tensor* x = call->tensor(call, "input");
  int8_t* codes = call->tensor(call, "codes")->data;
  float* scales = call->tensor(call, "scales")->data;
  quantize_rows(x->data, codes, scales, x->shape[0], x->shape[1]); /* Call your kernel here. */
  return QC_OK;
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  registry->offer(registry, "quantize.activations", quantize);
  /* What your kernel supports. float16 and bfloat16 come as uint16_t. */
  registry->declare(registry, "dtypes", "float32");
  registry->declare(registry, "quantize.formats", "int8-token");
  return QC_OK;
}
