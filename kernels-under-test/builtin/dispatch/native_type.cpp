#include "builtin/dispatch/native_type.hpp"

#include <quantcheck/mutation.hpp>

#include "runtime/device.hpp"

namespace builtin::fp8 {

const char* native_type_of(std::string_view architecture) {
  if (QC_MUTANT("fp8-type-from-build-arch")) architecture = runtime::kDefaultPose;
  if (architecture.starts_with("gfx94")) return "float8_e4m3fnuz";
  if (QC_MUTANT("unknown-arch-fp8-becomes-uint8") && !architecture.starts_with("gfx950"))
    return "uint8";
  return "float8_e4m3fn";
}

}  // namespace builtin::fp8
