/* A MoE layer's router as a quantcheck plug-in: softmax, then the best experts of each token. */
#include <math.h>
#include <quantcheck/plugin.h>

typedef struct {
  int64_t tokens, experts, top_k;
} Sizes;

/* The expert with the greatest logit, of those that are not among the first `count` ids. */
static int32_t next_best(const float* logits, int64_t experts, const int32_t* ids, int64_t count) {
  int32_t best = -1;
  for (int32_t expert = 0; expert < experts; ++expert) {
    int taken = 0;
    for (int64_t i = 0; i < count; ++i) taken |= ids[i] == expert;
    if (!taken && (best < 0 || logits[expert] > logits[best])) best = expert;
  }
  return best;
}

/* logits is [tokens, experts], and ids and weights are [tokens, top_k]. */
static void topk_softmax(const float* logits, int32_t* ids, float* weights, Sizes sizes,
                         int64_t renormalize) {
  for (int64_t token = 0; token < sizes.tokens; ++token) {
    const float* row = logits + token * sizes.experts;
    int32_t* best = ids + token * sizes.top_k;
    for (int64_t i = 0; i < sizes.top_k; ++i) best[i] = next_best(row, sizes.experts, best, i);
    float sum = 0;
    for (int64_t i = 0; i < (renormalize ? sizes.top_k : sizes.experts); ++i)
      sum += expf(row[renormalize ? best[i] : i] - row[best[0]]);
    for (int64_t i = 0; i < sizes.top_k; ++i)
      weights[token * sizes.top_k + i] = expf(row[best[i]] - row[best[0]]) / sum;
  }
}

static qc_status route(qc_call* call) {
  const qc_tensor* logits = call->tensor(call, "logits");
  const qc_tensor* ids = call->tensor(call, "topk_ids");
  float* weights = call->tensor(call, "topk_weights")->data;
  const Sizes sizes = {logits->shape[0], logits->shape[1], ids->shape[1]};
  const int64_t renormalize = call->integer(call, "renormalize", 0);
  topk_softmax(logits->data, ids->data, weights, sizes, renormalize); /* Call your kernel here. */
  return QC_OK;
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  registry->offer(registry, "moe.route", route);
  /* What your kernel supports. float16 and bfloat16 come as uint16_t. */
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
