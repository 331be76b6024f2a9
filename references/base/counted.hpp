#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace qc {

/// "1 token", "2 tokens".
inline std::string counted(std::int64_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

}  // namespace qc
