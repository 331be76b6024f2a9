// The built-in implementation: the worked example, and the carrier of the known bugs.

#include <quantcheck/mutation.hpp>
#include <quantcheck/plugin.h>

#include "builtin/support/call.hpp"
#include "builtin/support/errors.hpp"
#include "runtime/device.hpp"

qc_status quantcheck_plugin_v1(qc_registry* raw_registry) {
  try {
    builtin::Registry registry(raw_registry);
    runtime::open_device(registry.option("arch", ""));
    builtin::ensure(quantcheck::send_mutants_to_device(), "the selected bugs reach the device");
    registry.declare("device", runtime::device().description);
    registry.declare("architecture", runtime::device().architecture);
    registry.declare("backend", runtime::device().backend);
    registry.declare("dtypes", "float16 bfloat16 float32");
    for (const auto register_operations : builtin::Family::all()) register_operations(registry);
    return QC_OK;
  } catch (const runtime::NoUsableGpu& reason) {
    return raw_registry->refuse(raw_registry, reason.what());
  } catch (const std::exception& error) {
    return raw_registry->fail(raw_registry, error.what());
  }
}
