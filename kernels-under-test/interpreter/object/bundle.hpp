// Clang's offload bundles, which hold a code object for each architecture.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "interpreter/object/architecture.hpp"

namespace interpreter {

struct NoCodeForArchitecture : std::runtime_error {
  using runtime_error::runtime_error;
};

/// The architecture's code object, from a bundle, a compressed bundle, or that object alone.
/// Throws BadCodeObject or NoCodeForArchitecture.
std::string code_object_in(std::string_view image, const Architecture& architecture);

}  // namespace interpreter
