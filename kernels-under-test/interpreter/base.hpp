// The integer types of AMD's manuals, and the ways in which the interpreter stops.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

#include "interpreter/interpreter.h"

namespace interpreter {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;

/// Ends a launch. Its kind says whose fault that is.
class Stop : public std::runtime_error {
 public:
  Stop(qc_interpreter_stop why, const std::string& message) : runtime_error(message), kind(why) {}
  qc_interpreter_stop kind;
};

[[noreturn]] inline void unsupported(const std::string& what) {
  throw Stop(QC_INTERPRETER_UNSUPPORTED, "the interpreter does not support " + what);
}

[[noreturn]] inline void fault(const std::string& message) {
  throw Stop(QC_INTERPRETER_FAULT, message);
}

inline std::string hex(u64 value) {
  char digits[16];
  return "0x" + std::string(digits, std::to_chars(digits, digits + 16, value, 16).ptr);
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Replaces the first `part` of `text`, and says whether there was one.
inline bool replace(std::string& text, std::string_view part, std::string_view with = "") {
  const std::size_t at = text.find(part);
  if (at != std::string::npos) text.replace(at, part.size(), with);
  return at != std::string::npos;
}

/// `count` bits of `value`, from bit `first` up.
constexpr u32 bits_of(u64 value, int first, int count) {
  return value >> first & ((u64{1} << count) - 1);
}

constexpr u64 round_up(u64 value, u64 multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

template <class T>
T load(const void* place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

template <class T>
void store(void* place, T value) {
  std::memcpy(place, &value, sizeof value);
}

/// Device memory is host memory, so an address is a pointer.
inline u64 address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

inline u8* pointer_to(u64 address) {
  return reinterpret_cast<u8*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace interpreter
