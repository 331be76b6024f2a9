#include "builtin/support/call.hpp"

#include <algorithm>

#include "builtin/support/errors.hpp"
#include "runtime/device.hpp"

namespace builtin {

std::vector<Family::Register>& Family::all() {
  static std::vector<Register> families;
  return families;
}

qc_status Call::run(qc_call* call, void (*operation)(Call&)) {
  constexpr const char* kStrayWrite = "a kernel wrote outside a device buffer";
  try {
    runtime::set_schedule(call->integer(call, "schedule", 0));
    {
      Call wrapped(call);
      operation(wrapped);
      // Inputs go back too: that is how the harness sees a kernel change one.
      for (const auto& [host, device] : wrapped.mirrored_) device.storage().download(host->storage);
    }
    return runtime::take_guard_fault() ? call->fail(call, kStrayWrite) : QC_OK;
  } catch (const Refusal& refusal) {
    if (runtime::take_guard_fault()) return call->fail(call, kStrayWrite);
    return call->refuse(call, refusal.what());
  } catch (const runtime::GpuLost& lost) {
    return call->device_lost(call, lost.what());
  } catch (const std::exception& error) {
    runtime::take_guard_fault();  // It must not be blamed on the next case.
    return call->fail(call, error.what());
  }
}

const qc_tensor& Call::find(const char* name) const {
  const qc_tensor* host = call_->tensor(call_, name);
  if (host == nullptr) throw std::invalid_argument(fmt::format("the call has no tensor {}", name));
  return *host;
}

DeviceTensor Call::tensor(const char* name) {
  const qc_tensor& host = find(name);
  return mirrored_.emplace_back(&host, DeviceTensor(host)).second;
}

HostTensor Call::copy_of(const char* name, std::optional<int> slice) const {
  const qc_tensor& host = find(name);
  HostTensor copy(host.dtype, {host.shape + (slice ? 1 : 0), host.shape + host.ndim});
  std::copy_n(static_cast<const std::byte*>(host.data) + slice.value_or(0) * std::ssize(copy.bytes),
              copy.bytes.size(), copy.bytes.begin());
  return copy;
}

void Call::give(const std::string& name, const DeviceTensor& tensor) {
  if (tensor.empty()) return;
  std::vector<std::byte> storage(tensor.storage().size());
  tensor.storage().download(storage.data());
  const qc_tensor given{storage.data() + (tensor.data<std::byte>() - tensor.storage().data()),
                        tensor.dtype(), static_cast<std::int32_t>(tensor.shape().size()),
                        tensor.shape().data(), tensor.strides().data()};
  call_->give(call_, name.c_str(), &given);
}

}  // namespace builtin
