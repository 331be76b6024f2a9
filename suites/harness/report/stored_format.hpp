// Every file of ours names its format and its version.
#pragma once

#include <string>
#include <vector>

#include "references/base/input_error.hpp"
#include "references/base/json.hpp"

namespace qc {

/// Throws unless `document` is of this format, in a version that this release reads.
void require_format(const JsonView& document, const std::string& format, Index newest_version);

/// Throws if the object has any other member but "comment". In a file that users write, a
/// misspelled member would otherwise count as left out.
void require_members(const JsonView& object, std::vector<std::string> known);

/// Gives what `read` does, and adds the value's file and key to an InputError that it throws.
template <class Read>
auto blaming(const JsonView& value, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    value.reject(std::string("is wrong: ") + error.what());
  }
}

}  // namespace qc
