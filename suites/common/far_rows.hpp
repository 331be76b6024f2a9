// Another property's small cases, with the rows of one tensor so far apart that offsets into it no
// longer fit 32 bits. Only the rows and their guards are in memory, so such a case stays cheap.
#pragma once

#include <string>
#include <vector>

#include "suites/harness/check/property.hpp"

namespace qc {

/// Tensors in the calls of one property.
struct FarRowsSite {
  std::string property;
  std::vector<std::string> tensors;
  /// The parameter that their first dimension is, or is a multiple of.
  std::string rows;
  /// Which cases have those tensors, if not all.
  std::function<bool(const Params&)> present = [](const Params&) { return true; };
};

/// "large.FAMILY", for the tensors that an implementation declares in FAMILY.far_rows.
Property far_rows_property(const std::string& family, const std::vector<FarRowsSite>& sites);

}  // namespace qc
