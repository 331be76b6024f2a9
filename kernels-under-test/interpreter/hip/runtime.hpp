// The state of the stand-in for the HIP runtime: one device, on which everything is synchronous.
// It declares what it needs of HIP's interface itself, so that one build serves HIP 5, 6 and 7.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "interpreter/machine/launch.hpp"

/// Stands before each of HIP's functions.
#define QC_HIP_API extern "C" [[gnu::visibility("default")]]

namespace interpreter::hip {

/// hipError_t
enum Error : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidConfiguration = 9,
  kInvalidPitch = 12,
  kInvalidSymbol = 13,
  kInvalidDeviceFunction = 98,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kNoBinaryForGpu = 209,
  kFileNotFound = 301,
  kInvalidHandle = 400,
  kNotFound = 500,
  kIllegalAddress = 700,
  kLaunchTimeOut = 702,
  kHostMemoryNotRegistered = 713,
  kLaunchFailure = 719,
  kNotSupported = 801,
};

/// Ends a call with an error that the real runtime would give too.
struct Refusal {
  Error error;
};

inline void require(bool condition, Error otherwise = kInvalidValue) {
  if (!condition) throw Refusal{otherwise};
}

/// Writes a call's result.
template <class T, class Value>
void give(T* place, Value value) {
  require(place != nullptr);
  *place = value;
}

struct Dim3 {
  u32 x, y, z;
};

/// A loaded code object. A hipFunction_t is one of its programs.
struct Module {
  explicit Module(std::string file) : object(std::move(file)) {}

  CodeObject object;
  std::map<std::string, Program> programs;
};

/// What a program registers at its start. It is loaded when it is first used.
struct FatBinary {
  const void* image;
  Module* module = nullptr;
};

/// A kernel or a variable, as the host's code knows it.
struct Registered {
  FatBinary* binary;
  std::string name;
};

/// hipMemoryType, since HIP 6.
enum class MemoryType : int { kUnregistered, kHost, kDevice, kManaged };

struct Allocation {
  u64 size;
  MemoryType type;
  /// False for what hipHostRegister was given.
  bool owned;
};

class Runtime {
 public:
  /// It is never destroyed, since programs call HIP from their destructors.
  static Runtime& instance();

  /// These throw a Stop that says why the stand-in cannot start.
  void start(std::string_view name);
  const Architecture& architecture();

  /// Keeps the first stop, and tells its handler.
  void report(const Stop& reason);
  /// Refuses while a stop has not been taken, as a GPU does after a fault.
  void require_no_stop() const;

  Module& load(std::string_view image);
  void unload(const Module* module);
  Module& module_of(FatBinary& binary);
  Program& program_in(Module& module, const std::string& name);
  /// By the address of its stub on the host.
  Program& program_of(const void* stub);
  /// The variable's place in the device's memory.
  std::span<u8> variable_of(const void* symbol);
  /// Moves the module's counts into `counts`.
  void collect_counts(Module& module);

  std::recursive_mutex mutex;
  GlobalMemory memory;
  std::map<u64, Allocation> allocations;
  std::list<Module> modules;
  std::list<FatBinary> binaries;
  std::map<const void*, Registered> registered;

  std::optional<Stop> stop;
  std::function<void(const Stop&)> on_stop;
  u64 instruction_limit = 1'000'000'000;
  /// By kernel.
  std::map<std::string, Program::Counts> counts;

 private:
  const Architecture* architecture_ = nullptr;
};

/// Runs the body of one of HIP's functions, alone, and turns what it throws into an error.
Error call(const std::function<void(Runtime&)>& body);

/// This thread's, for hipGetLastError.
Error& last_error();

}  // namespace interpreter::hip
