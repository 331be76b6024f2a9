/* A MoE layer's last step as a quantcheck plug-in: the weighted sum of each token's experts. */
#include <quantcheck/plugin.h>

/* x is [tokens * top_k, hidden], weights is [tokens, top_k], and y is [tokens, hidden]. */
static void weighted_sum(const float* x, const float* weights, float* y, int64_t tokens,
                         int64_t top_k, int64_t hidden) {
  for (int64_t token = 0; token < tokens; ++token) {
    for (int64_t i = 0; i < hidden; ++i) {
      float sum = 0;
      for (int64_t slot = token * top_k; slot < (token + 1) * top_k; ++slot)
        sum += weights[slot] * x[slot * hidden + i];
      y[token * hidden + i] = sum;
    }
  }
}

static qc_status reduce(qc_call* call) {
  const qc_tensor* x = call->tensor(call, "input");
  const qc_tensor* weights = call->tensor(call, "topk_weights");
  float* y = call->tensor(call, "output")->data;
  const int64_t tokens = weights->shape[0];
  const int64_t top_k = weights->shape[1];
  weighted_sum(x->data, weights->data, y, tokens, top_k, x->shape[1]); /* Call your kernel here. */
  return QC_OK;
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  registry->offer(registry, "moe.reduce", reduce);
  /* What your kernel supports. float16 and bfloat16 come as uint16_t. */
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
