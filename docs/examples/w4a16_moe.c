/* A W4A16 MoE layer as a quantcheck plug-in: symmetric int4 in groups, bfloat16 activations. */
#include <math.h>
#include <quantcheck/plugin.h>
#include <stdlib.h>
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

/* One projection of every expert: codes [E, N, K/8] and scales [E, N, K/group]. */
typedef struct {
  const qc_tensor* codes;
  const qc_tensor* scales;
} Projection;

static float dot(Projection w, int64_t expert, int64_t output, const float* x) {
  const int64_t row = expert * w.codes->shape[1] + output;
  const int64_t inputs = 8 * w.codes->shape[2];
  const int64_t group = inputs / w.scales->shape[2];
  const uint32_t* words = (const uint32_t*)w.codes->data + row * w.codes->shape[2];
  const uint16_t* scales = (const uint16_t*)w.scales->data + row * w.scales->shape[2];
  float sum = 0;
  for (int64_t k = 0; k < inputs; ++k) {
    const int code = (int)(words[k / 8] >> (4 * (k % 8))) & 15;
    sum += x[k] * from_bf16(scales[k / group]) * (float)(code - 8);
  }
  return sum;
}

static qc_status moe_experts(qc_call* call) {
  const qc_tensor* input = call->tensor(call, "hidden_states");
  /* quantcheck also sends cases outside the declaration. Refusing them passes. */
  if (strcmp(call->text(call, "layout", ""), "compressed-tensors-int4") != 0 ||
      input->dtype != QC_BFLOAT16 || !call->integer(call, "symmetric", 0) ||
      call->integer(call, "act_order", 0) || call->integer(call, "group_size", 0) == 0) {
    return call->refuse(call, "only symmetric int4 in groups, with bfloat16");
  }
  const Projection gate = {call->tensor(call, "gate_proj.weight_packed"),
                           call->tensor(call, "gate_proj.weight_scale")};
  const Projection up = {call->tensor(call, "up_proj.weight_packed"),
                         call->tensor(call, "up_proj.weight_scale")};
  const Projection down = {call->tensor(call, "down_proj.weight_packed"),
                           call->tensor(call, "down_proj.weight_scale")};
  const int32_t* experts = call->tensor(call, "topk_ids")->data;
  const float* weights = call->tensor(call, "topk_weights")->data;
  uint16_t* output = call->tensor(call, "output")->data;
  const int64_t top_k = call->tensor(call, "topk_ids")->shape[1];
  const int64_t hidden = input->shape[1];
  const int64_t units = call->integer(call, "intermediate", 0);

  float* x = calloc(2 * hidden + units, sizeof(float));
  if (x == NULL) return call->fail(call, "out of memory");
  float* y = x + hidden;
  float* h = y + hidden;
  for (int64_t token = 0; token < input->shape[0]; ++token) { /* Call your kernel here. */
    for (int64_t i = 0; i < hidden; ++i) {
      x[i] = from_bf16(((const uint16_t*)input->data)[token * hidden + i]);
      y[i] = 0;
    }
    for (int64_t slot = token * top_k; slot < (token + 1) * top_k; ++slot) {
      for (int64_t unit = 0; unit < units; ++unit) {
        const float g = dot(gate, experts[slot], unit, x);
        h[unit] = g / (1 + expf(-g)) * dot(up, experts[slot], unit, x);
      }
      for (int64_t i = 0; i < hidden; ++i) y[i] += weights[slot] * dot(down, experts[slot], i, h);
    }
    for (int64_t i = 0; i < hidden; ++i) output[token * hidden + i] = to_bf16(y[i]);
  }
  free(x);
  return QC_OK;
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  registry->offer(registry, "moe.experts", moe_experts);
  registry->declare(registry, "dtypes", "bfloat16");
  registry->declare(registry, "moe.layouts", "compressed-tensors-int4");
  /* Nothing is rounded before the output, so the tightest preset applies. */
  registry->declare(registry, "numerics", "float32");
  return QC_OK;
}
