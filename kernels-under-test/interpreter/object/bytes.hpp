// Bounds-checked reading of code objects and bundles.
#pragma once

#include <stdexcept>
#include <string_view>

#include "interpreter/base.hpp"

namespace interpreter {

struct BadCodeObject : std::runtime_error {
  using runtime_error::runtime_error;
};

/// No code object, loaded or unpacked, may be larger. The fuzzer lowers it.
inline u64 largest_code_object = u64{1} << 32;

inline std::string_view slice(std::string_view bytes, u64 offset, u64 size) {
  if (offset > bytes.size() || size > bytes.size() - offset)
    throw BadCodeObject("it is cut short, or an offset in it is wrong");
  return bytes.substr(offset, size);
}

template <class T>
T read(std::string_view bytes, u64 offset) {
  return load<T>(&slice(bytes, offset, sizeof(T)).front());
}

/// HIP is given images by their address alone, so only their own headers say where they end.
inline std::string_view unbounded(const void* image) {
  return {static_cast<const char*>(image), largest_code_object};
}

}  // namespace interpreter
