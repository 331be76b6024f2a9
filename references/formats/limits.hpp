// How much a file from a stranger may ask of us. docs/limits.md sets each beside what real models
// need.
#pragma once

#include "references/formats/grid.hpp"

namespace qc::limits {

inline constexpr Index kJsonBytes = 250'000'000;
inline constexpr Index kJsonNesting = 64;
inline constexpr Index kJsonValues = 5'000'000;
/// Of one string, or of the text between two strings.
inline constexpr Index kJsonStretchBytes = 4'000'000;

/// The safetensors library's own limit.
inline constexpr Index kHeaderBytes = 100'000'000;
inline constexpr Index kRank = 8;
inline constexpr Index kTensorNameBytes = 1'024;
inline constexpr Index kTensors = 2'000'000;
inline constexpr Index kShards = 100'000;
/// That an audit assumes for a config without weights.
inline constexpr Index kAssumedModules = 500'000;

inline constexpr Index kSchemes = 256;
inline constexpr Index kPatterns = 250'000;
inline constexpr Index kPatternBytes = 16'384;
inline constexpr Index kPatternListBytes = 16'000'000;
/// For one regular expression on one name.
inline constexpr Index kRegexSteps = 1'048'576;
/// For a whole list of patterns: a fixed allowance, and more for each name that it is asked about.
inline constexpr Index kMatchingSteps = 50'000'000;
inline constexpr Index kMatchingStepsPerName = 5'000;

}  // namespace qc::limits
