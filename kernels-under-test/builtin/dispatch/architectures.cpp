#include "builtin/dispatch/architectures.hpp"

#include <cstdlib>
#include <set>

#include <quantcheck/mutation.hpp>

#include "runtime/device.hpp"

namespace builtin {
namespace {

/// Each feature at most once, in any order, and each on or off.
bool well_formed_features(std::string_view suffix) {
  std::set<std::string_view> unseen{":xnack", ":sramecc"};
  while (!suffix.empty()) {
    const std::size_t sign = suffix.find_first_of("+-");
    if (sign == std::string_view::npos || unseen.erase(suffix.substr(0, sign)) == 0) return false;
    suffix.remove_prefix(sign + 1);
  }
  return true;
}

bool is_gfx12(std::string_view stem) {
  if (QC_MUTANT("exact-arch-match-excludes-sibling")) return stem == "gfx1200";
  return stem == "gfx1200" || stem == "gfx1201";
}

}  // namespace

bool matmul_admits(std::string_view architecture) {
  const std::string_view stem = architecture.substr(0, architecture.find(':'));
  bool admitted = is_gfx12(stem);
  QC_UNLESS_BUG("gfx1100-wmma-not-admitted") admitted = admitted || stem == "gfx1100";
  if (QC_MUTANT("other-gfx11-admitted") && stem.starts_with("gfx11")) admitted = true;
  return admitted && well_formed_features(architecture.substr(stem.size()));
}

bool attention_admits(std::string_view architecture) {
  if (QC_MUTANT("attention-wmma-admitted")) return matmul_admits(architecture);
  const std::size_t after_digits =
      architecture.find_first_not_of("0123456789", std::string_view("gfx").size());
  return is_gfx12(architecture.substr(0, after_digits));
}

bool wmma_switched_on() {
  static const bool on = [] {
    const char* value = std::getenv(kWmmaSwitch);
    return value == nullptr || std::string_view(value) != "0";
  }();
  return on || QC_MUTANT("wmma-switch-ignored");
}

const char* native_type_of(std::string_view architecture) {
  if (QC_MUTANT("fp8-type-from-build-arch")) architecture = runtime::kDefaultArchitecture;
  if (architecture.starts_with("gfx94")) return "float8_e4m3fnuz";
  if (QC_MUTANT("unknown-arch-fp8-becomes-uint8") && !architecture.starts_with("gfx950"))
    return "uint8";
  return "float8_e4m3fn";
}

}  // namespace builtin
