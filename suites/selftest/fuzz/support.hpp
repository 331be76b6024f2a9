// A fuzzer gives bytes to a reader. It may refuse them with an InputError; any other exception, and
// any report from a sanitizer, is a finding.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "references/formats/model_config.hpp"
#include "suites/tools/audit/model.hpp"

namespace qc::fuzz {

/// Each fuzzer defines this. `folder` is empty.
void try_input(std::string_view input, const std::filesystem::path& folder);

/// Takes from `input` what stands before its first line of "====", or all of it. So one input can
/// hold several files, and a change to the length of one does not spoil the others.
std::string_view take_part(std::string_view& input);

/// Runs the step, and goes on if it refuses its input.
void allow_refusal(const std::function<void()>& step);

/// Few sizes divide by these.
inline constexpr audit::Ranks kRanks{.tp = 6, .ep = 2};

/// What `quantcheck audit` does with a folder.
void audit_model(const ModelConfig& config);

}  // namespace qc::fuzz
