// Known bugs as switches. Where the mistake was made, write
//
//   if (!QC_MUTANT("zero-points-dropped")) register_zero_points();
//
// The macro is the constant `false` unless QUANTCHECK_HOOKS is defined. If it is, the macro is true
// when `quantcheck run --mutant ID` selected that bug.
#pragma once

#ifdef QUANTCHECK_HOOKS

#include <cstdlib>
#include <string>

namespace quantcheck {

/// The worker process gets the selected ids in QUANTCHECK_MUTANTS, separated by commas.
inline bool mutant_selected(const std::string& id) {
  const char* selected = std::getenv("QUANTCHECK_MUTANTS");
  if (selected == nullptr) return false;
  return ("," + std::string(selected) + ",").find("," + id + ",") != std::string::npos;
}

}  // namespace quantcheck

#define QC_MUTANT(id)                                               \
  ([] {                                                             \
    static const bool selected = ::quantcheck::mutant_selected(id); \
    return selected;                                                \
  }())

#else

#define QC_MUTANT(id) false

#endif
