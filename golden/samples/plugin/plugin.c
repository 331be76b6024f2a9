/* A plug-in that is built against the first release's header, which lies beside it.
 *
 * It offers moe.activation. With --set fingerprint=OPERATION, it offers that operation instead, and
 * fails every call with a hash of what it was given. A saved case then records its own data. */
#include "plugin.h"

#include <stdio.h>

#define note(value) (void)(value)
#include "silu.h"

static qc_status activation(qc_call* call) {
  const qc_tensor* input = call->tensor(call, "input");
  const qc_tensor* output = call->tensor(call, "output");
  if (call->size < sizeof *call || call->state != NULL ||
      call->integer(call, "schedule", -1) == -1 || call->real(call, "absent", 2) != 2 ||
      call->text(call, "absent", NULL) != NULL ||
      (const char*)input->data >= (const char*)input->storage + input->storage_bytes) {
    return call->fail(call, "the interface has moved");
  }
  if (output->dtype != QC_FLOAT32) return call->refuse(call, "only float32");
  for (int64_t row = 0; row < output->shape[0]; ++row) {
    silu_and_mul((const float*)input->data + row * input->strides[0],
                 (float*)output->data + row * output->strides[0], output->shape[1]);
  }
  call->fact(call, "kernel", "scalar");
  return QC_OK;
}

/* FNV-1a. */
static uint64_t hashed(uint64_t hash, const qc_tensor* tensor) {
  int64_t bytes = tensor->dtype >> 11;
  for (int32_t axis = 0; axis < tensor->ndim; ++axis) bytes *= tensor->shape[axis];
  for (int64_t i = 0; i < bytes; ++i)
    hash = (hash ^ ((const uint8_t*)tensor->data)[i]) * 0x100000001B3;
  return hash;
}

static qc_status fingerprint(qc_call* call) {
  static const char* const names[] = {"hidden_states",
                                      "topk_ids",
                                      "topk_weights",
                                      "gate_proj.weight_packed",
                                      "up_proj.weight_scale",
                                      "down_proj.weight_packed",
                                      "input",
                                      "weight",
                                      "weights",
                                      "weight_scales"};
  uint64_t hash = 0xCBF29CE484222325;
  int found = 0;
  for (size_t i = 0; i < sizeof names / sizeof *names; ++i) {
    const qc_tensor* tensor = call->tensor(call, names[i]);
    if (tensor == NULL) continue;
    hash = hashed(hash, tensor);
    ++found;
  }
  char text[64];
  snprintf(text, sizeof text, "%d tensors hash to %016llx", found, (unsigned long long)hash);
  return call->fail(call, text);
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  if (registry->size < sizeof *registry) return registry->fail(registry, "the interface has moved");
  const char* operation = registry->option(registry, "fingerprint", NULL);
  if (operation != NULL) {
    registry->offer(registry, operation, fingerprint);
  } else {
    registry->offer(registry, "moe.activation", activation);
    registry->declare(registry, "dtypes", "float32");
  }
  registry->declare(registry, "moe.layouts", "compressed-tensors-int4");
  registry->declare(registry, "architecture", "gfx1100");
  return QC_OK;
}
