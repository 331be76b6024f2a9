#include "builtin/support/arithmetic.hpp"

#include <array>

#include "builtin/support/variants.hpp"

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
  return find_variant(kVariants, name);
}

}  // namespace builtin::fp8
