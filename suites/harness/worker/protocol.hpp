// What the runner and a worker agree on. docs/architecture.md gives the messages.
#pragma once

namespace qc::protocol {

/// A worker's end of the socket, which carries one JSON object a line.
inline constexpr int kSocketDescriptor = 3;
/// The shared memory in which tensors lie.
inline constexpr int kArenaDescriptor = 4;

/// The request that frees all state kept by load operations.
inline constexpr const char* kReleaseOperation = "release";

/// Names a file, to which each hook adds its id when it is first reached.
inline constexpr const char* kHooksReachedVariable = "QUANTCHECK_HOOKS_REACHED";

/// The architecture to emulate, or nothing; and the library that has the interpreter.
inline constexpr const char* kEmulateVariable = "QUANTCHECK_EMULATE";
inline constexpr const char* kInterpreterVariable = "QUANTCHECK_INTERPRETER";

}  // namespace qc::protocol
