// The parts of an input: an entry of an exclusion list, and the name of a module. NamePatterns
// tries a regex only on names that fit its outline, and that shortcut must never change the answer.

#include <stdexcept>
#include <string>

#include "references/formats/name_patterns.hpp"
#include "suites/selftest/fuzz/support.hpp"

namespace qc::fuzz {

void try_input(std::string_view input, const std::filesystem::path& folder) {
  const std::string pattern(take_part(input));
  const JsonView source = JsonView::parse("{}", folder);
  const auto matches = [&](Syntax syntax, const std::string& text) {
    NamePatterns patterns;
    patterns.add(syntax, text, source, 0);
    return !patterns.matches(input).empty();
  };
  const auto require = [&](Syntax syntax, bool expected) {
    if (matches(syntax, pattern) != expected) throw std::logic_error("the outline misleads");
  };
  // A regex with a comment has no outline.
  const auto matches_in_full = [&](const std::string& regex) {
    return matches(Syntax::kRegex, "(?#)" + regex);
  };

  require(Syntax::kExact, input == pattern);
  require(Syntax::kSubstring, input.find(pattern) != std::string_view::npos);
  require(Syntax::kSegments,
          ("." + std::string(input) + ".").find("." + pattern + ".") != std::string::npos);
  allow_refusal([&] { require(Syntax::kGlob, matches_in_full(regex_of_glob(pattern))); });
  require(Syntax::kRegex, matches_in_full(pattern));
}

}  // namespace qc::fuzz
