// moe.activation with the fault that `--set fault=NAME` picks, from two rows up, so that there is
// something to shrink to. moe.reduce, which runs after it, is right unless its state is spoiled.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include <quantcheck/plugin.h>
#include <unistd.h>

namespace {

std::string fault;
float start_of_sum = 0;

float* floats(qc_call* call, const char* name) {
  return static_cast<float*>(call->tensor(call, name)->data);
}

qc_status misbehave(qc_call* call, float* input, float* output, std::int64_t count) {
  if (fault == "crash") {
    std::puts("last words");
    std::abort();
  }
  if (fault == "long-crash") {
    std::puts(("the cause" + std::string(100000, '\n') + "the last frame").c_str());
    std::abort();
  }
  if (fault == "exit") std::exit(0);
  while (fault == "hang") pause();
  if (fault == "throw") throw std::runtime_error("out of workspace");
  if (fault == "refuse") return call->refuse(call, "too many rows");
  if (fault == "fail") return call->fail(call, "launch failed");
  if (fault == "device-lost") return call->device_lost(call, "no answer");
  if (fault == "overrun") output[count] = 0;
  if (fault == "underrun") output[-1] = 0;
  if (fault == "change-input") input[3] += 1;
  if (fault == "read-past-input") output[0] += input[2 * count];
  if (fault == "spoil-state") start_of_sum = output[0] = 1e6;
  if (fault == "chatter") std::puts("not JSON");
  return QC_OK;
}

qc_status activation(qc_call* call) {
  const std::int64_t rows = call->tensor(call, "output")->shape[0];
  const std::int64_t units = call->tensor(call, "output")->shape[1];
  float* input = floats(call, "input");
  float* output = floats(call, "output");
  const std::int64_t rows_written = fault == "unwritten" ? 1 : rows;
  for (std::int64_t i = 0; i < rows_written * units; ++i) {
    const float* gate = input + i + i / units * units;
    output[i] = *gate / (1 + std::exp(-*gate)) * gate[units];
  }
  return rows < 2 ? QC_OK : misbehave(call, input, output, rows * units);
}

qc_status reduce(qc_call* call) {
  const std::int64_t* shape = call->tensor(call, "output")->shape;
  const std::int64_t top_k = call->tensor(call, "topk_weights")->shape[1];
  const float* input = floats(call, "input");
  const float* weights = floats(call, "topk_weights");
  float* output = floats(call, "output");
  for (std::int64_t i = 0; i < shape[0] * shape[1]; ++i) {
    output[i] = start_of_sum;
    for (std::int64_t choice = 0; choice < top_k; ++choice) {
      const std::int64_t slot = i / shape[1] * top_k + choice;
      output[i] += weights[slot] * input[slot * shape[1] + i % shape[1]];
    }
  }
  return QC_OK;
}

}  // namespace

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  fault = registry->option(registry, "fault", "");
  if (fault == "no-card") return registry->refuse(registry, "no card was found");
  if (fault == "crash-at-start") std::abort();
  if (fault == "offers-nothing") return QC_OK;
  registry->offer(registry, "moe.activation", activation);
  registry->offer(registry, "moe.reduce", reduce);
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
