#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace qc {

/// With each control character but newline and tab, and each byte that is not UTF-8, spelled out
/// as \x1b or \u202e. A name from a stranger's file can then neither drive a terminal nor break
/// XML.
std::string printable(std::string_view text);

/// Printable, with spaces before each line but the first, so that none can pass for a heading.
std::string indented(std::string_view text, std::size_t spaces);

/// As one word of a shell command, in quotes if it needs them.
std::string shell_word(std::string_view word);

}  // namespace qc
