/* The interface between quantcheck and an implementation under test.
 *
 * A plug-in is a shared library that defines quantcheck_plugin_v1. It links nothing of
 * quantcheck's, and runs in a process of its own, so it may crash, hang or print.
 * docs/operations/ has the operations, their arguments and what can be declared.
 *
 * Later releases only append to these structures and add names. */
#ifndef QUANTCHECK_PLUGIN_H
#define QUANTCHECK_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An element type: DLPack's type code, with the number of bits above it. */
typedef int32_t qc_dtype;
enum {
  QC_INT8 = 0 | 8 << 8,
  QC_INT16 = 0 | 16 << 8,
  QC_INT32 = 0 | 32 << 8,
  QC_INT64 = 0 | 64 << 8,
  QC_UINT8 = 1 | 8 << 8,
  QC_UINT16 = 1 | 16 << 8,
  QC_UINT32 = 1 | 32 << 8,
  QC_UINT64 = 1 | 64 << 8,
  QC_FLOAT16 = 2 | 16 << 8,
  QC_FLOAT32 = 2 | 32 << 8,
  QC_FLOAT64 = 2 | 64 << 8,
  QC_BFLOAT16 = 4 | 16 << 8,
  QC_BOOL = 6 | 8 << 8,
  QC_FLOAT8_E4M3FN = 10 | 8 << 8,
  QC_FLOAT8_E4M3FNUZ = 11 | 8 << 8,
  QC_FLOAT8_E5M2 = 12 | 8 << 8,
  QC_FLOAT8_E8M0FNU = 14 | 8 << 8
};

/* A tensor in host memory. */
typedef struct qc_tensor {
  void* data;
  qc_dtype dtype;
  int32_t ndim;
  const int64_t* shape;
  /* In elements. Row-major, unless the plug-in names the tensor in "row_strides". */
  const int64_t* strides;
  /* The block that holds `data`, guard bands included. To have stray writes on a GPU noticed, copy
   * all of it to the device and back. */
  void* storage;
  size_t storage_bytes;
} qc_tensor;

typedef int32_t qc_status;
enum { QC_OK = 0, QC_REFUSED = 1, QC_ERROR = 2 };
enum { QC_DEVICE_LOST = 3 };

/* One call of an operation. All that it hands out is valid until the operation returns. */
typedef struct qc_call qc_call;
struct qc_call {
  /* sizeof(qc_call) in the release that is running. */
  size_t size;
  /* What a load operation passed to `keep`, in the calls that follow it. Otherwise NULL. */
  void* state;

  /* An input, or an output to fill. NULL if there is none of that name. */
  const qc_tensor* (*tensor)(qc_call* call, const char* name);
  /* Attributes. A flag is the integer 0 or 1. */
  int64_t (*integer)(qc_call* call, const char* name, int64_t fallback);
  double (*real)(qc_call* call, const char* name, double fallback);
  const char* (*text)(qc_call* call, const char* name, const char* fallback);

  /* Returns a tensor that the plug-in allocated. It is copied at once, with its strides, which must
   * not be negative. `storage` is not read. */
  void (*give)(qc_call* call, const char* name, const qc_tensor* tensor);
  /* Reports something that a check or a reader wants to know, such as the kernel chosen. */
  void (*fact)(qc_call* call, const char* name, const char* value);
  /* In a load operation: keeps `state` for later calls, until `release` is called on it. */
  void (*keep)(qc_call* call, void* state, void (*release)(void* state));

  /* Write `return call->refuse(call, "why")` for a case that the plug-in does not support, and
   * `return call->fail(call, "why")` when something went wrong. */
  qc_status (*refuse)(qc_call* call, const char* reason);
  qc_status (*fail)(qc_call* call, const char* reason);
  /* Write `return call->device_lost(call, "why")` when the GPU has stopped answering through no
   * fault of the kernel. The run ends as incomplete, and the case is not a failure. */
  qc_status (*device_lost)(qc_call* call, const char* reason);
};

typedef qc_status (*qc_operation)(qc_call* call);

/* What a plug-in fills in as it starts. All strings are copied. */
typedef struct qc_registry qc_registry;
struct qc_registry {
  /* sizeof(qc_registry) in the release that is running. */
  size_t size;

  void (*offer)(qc_registry* registry, const char* operation, qc_operation function);
  /* States what is supported. `key` is a name such as "dtypes", for all operations, or
   * "moe.dtypes", for one family. A list is separated by spaces. */
  void (*declare)(qc_registry* registry, const char* key, const char* value);
  /* The value of `--set NAME=VALUE`. Setting a name that is never asked for is an error. */
  const char* (*option)(qc_registry* registry, const char* name, const char* fallback);

  /* Return the first when this machine cannot run the plug-in, say for want of a GPU: quantcheck
   * exits 77. Return the second when the plug-in is broken or misconfigured: it exits 2. */
  qc_status (*refuse)(qc_registry* registry, const char* reason);
  qc_status (*fail)(qc_registry* registry, const char* reason);
};

/* Define this. It is called once in each worker process. */
__attribute__((visibility("default"))) qc_status quantcheck_plugin_v1(qc_registry* registry);

#ifdef __cplusplus
}
#endif

#endif
