// What the unit tests share.
#pragma once

#include <cmath>
#include <filesystem>
#include <functional>
#include <string>

#include "references/base/input_error.hpp"
#include "references/bounds/estimate.hpp"

namespace qc {

inline std::filesystem::path source_path(const std::string& relative) {
  return std::filesystem::path(QUANTCHECK_SOURCE_DIR) / relative;
}

inline double truncated(DType dtype, double value) {
  const double step = Rounding(dtype, true).error_at(value);
  return step == 0 ? 0 : std::trunc(value / step) * step;
}

/// The message of the InputError that `action` throws.
inline std::string input_error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace qc
