// A job's answer is one line of JSON. It carries an exception from the job to the runner.
#pragma once

#include <functional>
#include <string>

#include "references/base/json.hpp"

namespace qc {

/// The object that `respond` gives, or what it throws.
std::string write_answer(const std::function<Json()>& respond);

/// Throws what the job has caught in place of answering: Unavailable, or else std::runtime_error.
JsonView read_answer(const std::string& line);

}  // namespace qc
