#include "builtin/fp8/variant.hpp"

#include <array>
#include <stdexcept>

#include <fmt/core.h>

namespace builtin::fp8 {
namespace {

using enum Division;
using enum MxRounding;

constexpr auto kVariants = std::to_array<Variant>({
    {"reciprocal", "float32", {}},
    {"divide", "float32", {kDirect, kFloor, true}},
    {"rounded", "rounded-stages", {kByMaxOverAmax, kCeil, false, true}},
    {"eager", "default", {kDirect, kEven, true, true, true}},
});

}  // namespace

const Variant& variant_named(const std::string& name) {
  std::string known;
  for (const Variant& variant : kVariants) {
    if (variant.name == name) return variant;
    known += fmt::format(" {}", variant.name);
  }
  throw std::invalid_argument(fmt::format("there is no variant '{}'; there are:{}", name, known));
}

}  // namespace builtin::fp8
