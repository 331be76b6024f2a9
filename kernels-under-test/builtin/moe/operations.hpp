#pragma once

#include "builtin/support/call.hpp"

namespace builtin::moe {

/// Offers the moe.* operations, and declares what they support.
void register_operations(Registry& registry);

}  // namespace builtin::moe
