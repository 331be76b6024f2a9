/* An FP8 matrix product with block scales, as a quantcheck plug-in. */
#include <quantcheck/plugin.h>

enum { kBlock = 128 };

/* e4m3fn codes [rows, K], and their scales: a row of K / 128 for each token or for 128 outputs. */
typedef struct {
  const uint8_t* codes;
  const float* scales;
} Operand;

static float from_e4m3(uint8_t code) {
  const int exponent = (code >> 3) & 15;
  const int steps = exponent == 0 ? 2 * (code & 7) : (8 + (code & 7)) << exponent;
  return (float)(code & 0x80 ? -steps : steps) / 1024;
}

static void scaled_mm(Operand x, Operand w, float* y, int64_t m, int64_t n, int64_t k) {
  const int64_t blocks = k / kBlock;
  for (int64_t token = 0; token < m; ++token) {
    for (int64_t row = 0; row < n; ++row) {
      float sum = 0;
      for (int64_t block = 0; block < blocks; ++block) {
        float part = 0;
        for (int64_t col = block * kBlock; col < (block + 1) * kBlock; ++col)
          part += from_e4m3(x.codes[token * k + col]) * from_e4m3(w.codes[row * k + col]);
        sum += part * x.scales[token * blocks + block] * w.scales[row / kBlock * blocks + block];
      }
      y[token * n + row] = sum;
    }
  }
}

static qc_status gemm(qc_call* call) {
  const qc_tensor* input = call->tensor(call, "input");
  const qc_tensor* y = call->tensor(call, "output");
  const Operand x = {input->data, call->tensor(call, "input_scales")->data};
  const Operand w = {call->tensor(call, "weight")->data, call->tensor(call, "weight_scales")->data};
  scaled_mm(x, w, y->data, y->shape[0], y->shape[1], input->shape[1]); /* Call your kernel here. */
  return QC_OK;
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  registry->offer(registry, "fp8.gemm", gemm);
  /* What your kernel supports. float16 and bfloat16 come as uint16_t. */
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
