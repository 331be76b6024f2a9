// HIP's functions for streams, events and errors. All work has ended when its call returns.

#include <chrono>
#include <utility>

#include "interpreter/hip/runtime.hpp"

namespace interpreter::hip {
namespace {

struct Stream {
  u32 flags;
};

struct Event {
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

struct ErrorText {
  Error error;
  const char *name, *description;
};

constexpr ErrorText kErrors[] = {
    {kSuccess, "hipSuccess", "no error"},
    {kInvalidValue, "hipErrorInvalidValue", "invalid argument"},
    {kOutOfMemory, "hipErrorOutOfMemory", "out of memory"},
    {kInvalidConfiguration, "hipErrorInvalidConfiguration", "invalid size of a grid or a block"},
    {kInvalidPitch, "hipErrorInvalidPitchValue", "invalid pitch"},
    {kInvalidSymbol, "hipErrorInvalidSymbol", "invalid device symbol"},
    {kInvalidDeviceFunction, "hipErrorInvalidDeviceFunction", "invalid device function"},
    {kNoDevice, "hipErrorNoDevice", "no device"},
    {kInvalidDevice, "hipErrorInvalidDevice", "invalid device number"},
    {kInvalidImage, "hipErrorInvalidImage", "invalid code object"},
    {kNoBinaryForGpu, "hipErrorNoBinaryForGpu", "no code for this architecture"},
    {kFileNotFound, "hipErrorFileNotFound", "file not found"},
    {kInvalidHandle, "hipErrorInvalidHandle", "invalid handle"},
    {kNotFound, "hipErrorNotFound", "not found"},
    {kIllegalAddress, "hipErrorIllegalAddress", "a kernel faulted"},
    {kLaunchTimeOut, "hipErrorLaunchTimeOut", "a kernel did not end"},
    {kHostMemoryNotRegistered, "hipErrorHostMemoryNotRegistered", "the memory is not registered"},
    {kLaunchFailure, "hipErrorLaunchFailure", "more threads than the kernel's launch bounds allow"},
    {kNotSupported, "hipErrorNotSupported", "not supported by the interpreter"},
};

ErrorText text_of(Error error) {
  for (const ErrorText& text : kErrors)
    if (text.error == error) return text;
  return {error, "hipErrorUnknown", "unknown error"};
}

}  // namespace

QC_HIP_API Error hipGetLastError() {
  return std::exchange(last_error(), kSuccess);
}

QC_HIP_API Error hipPeekAtLastError() {
  return last_error();
}

QC_HIP_API const char* hipGetErrorName(Error error) {
  return text_of(error).name;
}

QC_HIP_API const char* hipGetErrorString(Error error) {
  return text_of(error).description;
}

QC_HIP_API Error hipDrvGetErrorString(Error error, const char** description) {
  return call([&](Runtime&) { give(description, hipGetErrorString(error)); });
}

QC_HIP_API Error hipDeviceSynchronize() {
  return call([](Runtime& runtime) { runtime.require_no_stop(); });
}

QC_HIP_API Error hipStreamCreateWithFlags(Stream** stream, u32 flags) {
  return call([&](Runtime&) {
    require(stream != nullptr);
    *stream = new Stream{flags};
  });
}

QC_HIP_API Error hipStreamCreate(Stream** stream) {
  return hipStreamCreateWithFlags(stream, 0);
}

QC_HIP_API Error hipStreamDestroy(Stream* stream) {
  return call([&](Runtime&) {
    // The default streams are small numbers.
    require(address_of(stream) > 2, kInvalidHandle);
    delete stream;
  });
}

QC_HIP_API Error hipStreamGetFlags(const Stream* stream, u32* flags) {
  return call([&](Runtime&) { give(flags, address_of(stream) > 2 ? stream->flags : 0); });
}

/// No stream is capturing, since capture into a graph is not supported.
QC_HIP_API Error hipStreamIsCapturing(Stream* /*stream*/, int* status) {
  return call([&](Runtime&) { give(status, 0); });
}

QC_HIP_API Error hipStreamAddCallback(Stream* stream, void (*function)(Stream*, Error, void*),
                                      void* context) {
  function(stream, hipDeviceSynchronize(), context);
  return kSuccess;
}

QC_HIP_API Error hipLaunchHostFunc(Stream* /*stream*/, void (*function)(void*), void* context) {
  function(context);
  return kSuccess;
}

QC_HIP_API Error hipEventCreate(Event** event) {
  return call([&](Runtime&) {
    require(event != nullptr);
    *event = new Event;
  });
}

QC_HIP_API Error hipEventDestroy(Event* event) {
  delete event;
  return kSuccess;
}

QC_HIP_API Error hipEventRecord(Event* event) {
  return call([&](Runtime&) {
    require(event != nullptr, kInvalidHandle);
    event->recorded = std::chrono::steady_clock::now();
  });
}

/// The interpreter's time, which says nothing of a GPU's.
QC_HIP_API Error hipEventElapsedTime(float* milliseconds, const Event* start, const Event* end) {
  return call([&](Runtime&) {
    require(start != nullptr && end != nullptr && start->recorded && end->recorded, kInvalidHandle);
    give(milliseconds,
         std::chrono::duration<float, std::milli>(*end->recorded - *start->recorded).count());
  });
}

/// The body of the functions that only tune a GPU, such as hipFuncSetCacheConfig.
QC_HIP_API Error qc_ignored_call() {
  return kSuccess;
}

}  // namespace interpreter::hip
