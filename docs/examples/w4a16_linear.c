/* A W4A16 linear layer as a quantcheck plug-in: int4 in groups, bfloat16 activations. */
#include <quantcheck/plugin.h>
#include <string.h>

static float from_bf16(uint16_t half) {
  const uint32_t bits = (uint32_t)half << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static uint16_t to_bf16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (uint16_t)((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

static qc_status linear_apply(qc_call* call) {
  const qc_tensor* input = call->tensor(call, "input");
  const qc_tensor* output = call->tensor(call, "output");
  /* quantcheck also sends cases outside the declaration. Refusing them passes. */
  if (input->dtype != QC_BFLOAT16 || call->integer(call, "bits", 0) != 4) {
    return call->refuse(call, "only int4, with bfloat16");
  }
  const int64_t m = input->shape[0];
  const int64_t k = input->shape[1];
  const int64_t n = output->shape[1];
  const int64_t group_size = call->integer(call, "group_size", 0);
  const uint16_t* x = input->data;
  const uint8_t* codes = call->tensor(call, "codes")->data;             /* [N, K] */
  const uint16_t* scales = call->tensor(call, "scales")->data;          /* [N, K / group_size] */
  const uint8_t* zero_points = call->tensor(call, "zero_points")->data; /* Likewise */
  const qc_tensor* bias = call->tensor(call, "bias");                   /* [N], or NULL */
  uint16_t* y = output->data;

  for (int64_t token = 0; token < m; ++token) { /* Call your kernel here. */
    for (int64_t row = 0; row < n; ++row) {
      float sum = 0;
      for (int64_t first = 0; first < k; first += group_size) {
        const int64_t group = (row * k + first) / group_size;
        float part = 0;
        for (int64_t col = first; col < first + group_size; ++col) {
          const int level = codes[row * k + col] - zero_points[group];
          part += from_bf16(x[token * k + col]) * (float)level;
        }
        sum += part * from_bf16(scales[group]);
      }
      if (bias != NULL) sum += from_bf16(((const uint16_t*)bias->data)[row]);
      y[token * n + row] = to_bf16(sum);
    }
  }
  return QC_OK;
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  registry->offer(registry, "linear.apply", linear_apply);
  registry->declare(registry, "dtypes", "bfloat16");
  registry->declare(registry, "linear.features", "asymmetric bias");
  /* Nothing is rounded before the output, so the tightest preset applies. */
  registry->declare(registry, "numerics", "float32");
  return QC_OK;
}
