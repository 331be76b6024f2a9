// How much a file from a stranger may ask of us. docs/limits.md sets each beside what real models
// need.
#pragma once

#include "references/base/grid.hpp"

namespace qc::limits {

inline constexpr Index kJsonBytes = 100'000'000;
/// A model may have five configs, which are held at once.
inline constexpr Index kConfigBytes = 30'000'000;
inline constexpr Index kConfigValues = 1'000'000;
inline constexpr Index kJsonNesting = 64;
inline constexpr Index kJsons = 2'500'000;
/// Of one object. They are sorted, which takes longer than to read them.
inline constexpr Index kJsonMembers = 1'000'000;
/// Of one string, or of the text between two strings.
inline constexpr Index kJsonStretchBytes = 4'000'000;

/// Of a safetensors file.
inline constexpr Index kHeaderBytes = 40'000'000;
inline constexpr Index kRank = 8;
/// In one tensor, with a size of 0 counted as 1. Low enough that no size in bits overflows.
inline constexpr Index kTensorValues = Index{1} << 48;
inline constexpr Index kTensorNameBytes = 1'024;
inline constexpr Index kTensors = kJsonMembers;
inline constexpr Index kShards = 100'000;
/// A width or a count that a config states, and the experts of one layer.
inline constexpr Index kModelSize = Index{1} << 24;
inline constexpr Index kExperts = 65'536;
/// That an audit assumes for a config without weights.
inline constexpr Index kAssumedModules = 500'000;
/// Of a model that is generated after a config. A mistyped one must not fill the disk.
inline constexpr Index kGeneratedLayers = 256;
inline constexpr Index kGeneratedExperts = 4'096;

inline constexpr Index kGgufHeaderBytes = 100'000'000;
/// For keys, and again for tensors.
inline constexpr Index kGgufEntries = 100'000;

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
