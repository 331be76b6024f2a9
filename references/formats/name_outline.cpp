#include "references/formats/name_outline.hpp"

#include <cctype>
#include <utility>

namespace qc {
namespace {

constexpr char16_t kAnyLetter = 256;
constexpr char16_t kAnyRun = 257;

constexpr auto kNowhere = std::string_view::npos;

char16_t symbol_of(char letter) {
  return static_cast<unsigned char>(letter);
}

/// The place after the group or class that opens at `at`. Nowhere if it is not a plain one.
std::size_t end_of_bracket(std::string_view regex, std::size_t at) {
  Index depth = 0;
  for (; at < regex.size(); ++at) {
    if (regex[at] == '\\') {
      ++at;
    } else if (regex[at] == '[') {
      const std::size_t first = at + (regex.substr(at).starts_with("[^") ? 2 : 1);
      at = regex.find(']', first + 1);
      if (at == kNowhere || regex.substr(first, at - first).find('[') != kNowhere) return kNowhere;
      if (regex[at - 1] == '\\') return kNowhere;
    } else {
      depth += regex[at] == '(' ? 1 : regex[at] == ')' ? -1 : 0;
    }
    if (depth == 0) return at + 1;
  }
  return kNowhere;
}

/// Flags, comments and quoting change how the rest is read.
bool has_modes(std::string_view regex) {
  for (std::size_t at = regex.find("(?"); at != kNowhere; at = regex.find("(?", at + 1)) {
    if (regex.substr(at + 2, 1).find_first_of(":=!<P") == kNowhere) return true;
  }
  return regex.find("(*") != kNowhere || regex.find("\\Q") != kNowhere;
}

}  // namespace

Outline outline_of_regex(std::string_view regex) {
  if (has_modes(regex)) return {};
  Outline outline;
  for (std::size_t at = 0; at < regex.size();) {
    const char letter = regex[at++];
    if (letter == '|') return {};
    if (letter == '^' || letter == '$') continue;
    if (letter == '(' || letter == '[') {
      at = end_of_bracket(regex, at - 1);
      if (at == kNowhere) return {};
      outline += kAnyRun;
    } else if (letter == '\\') {
      const char escaped = at < regex.size() ? regex[at++] : '\0';
      const bool is_class = std::string_view("dDwWsSbBAZ").find(escaped) != kNowhere;
      if (!is_class && std::ispunct(symbol_of(escaped)) == 0) return {};
      outline += is_class ? kAnyRun : symbol_of(escaped);
    } else if (letter == '*' || letter == '+' || letter == '?' || letter == '{') {
      if (letter == '{') {
        at = regex.find_first_not_of("0123456789,", at);
        if (at == kNowhere || regex[at] != '}') return {};
        ++at;
      }
      if (!outline.empty()) outline.back() = kAnyRun;
    } else {
      outline += letter == '.' ? kAnyLetter : symbol_of(letter);
    }
  }
  return outline;
}

Outline outline_of_text(std::string_view text, bool at_start) {
  Outline outline(at_start ? 0 : 1, kAnyRun);
  for (const char letter : text) outline += symbol_of(letter);
  return outline;
}

void OutlineTrie::add(const Outline& outline, std::int32_t pattern) {
  std::int32_t node = 0;
  for (const char16_t symbol : outline) {
    if (symbol == kAnyRun && nodes_[node].symbol == kAnyRun) continue;
    std::int32_t child = nodes_[node].first_child;
    while (child >= 0 && nodes_[child].symbol != symbol) child = nodes_[child].sibling;
    if (child < 0) {
      child = static_cast<std::int32_t>(nodes_.size());
      nodes_.push_back({.symbol = symbol, .sibling = nodes_[node].first_child});
      nodes_[node].first_child = child;
    }
    node = child;
  }
  next_pattern_.push_back(nodes_[node].first_pattern);
  nodes_[node].first_pattern = pattern;
}

std::vector<std::int32_t> OutlineTrie::candidates(std::string_view name, Index& steps) {
  std::vector<std::int32_t> found;
  runs_.clear();
  reached_.clear();
  ++visit_;
  enter(0, found);
  for (const char letter : name) {
    if (reached_.empty() && runs_.empty()) break;
    current_.swap(reached_);
    reached_.clear();
    current_.insert(current_.end(), runs_.begin(), runs_.end());
    steps += std::ssize(current_);
    for (const std::int32_t node : current_) {
      for (auto child = nodes_[node].first_child; child >= 0; child = nodes_[child].sibling) {
        const char16_t symbol = nodes_[child].symbol;
        if (symbol == symbol_of(letter) || symbol == kAnyLetter) enter(child, found);
      }
    }
  }
  return found;
}

void OutlineTrie::enter(std::int32_t number, std::vector<std::int32_t>& found) {
  Node& node = nodes_[number];
  if (node.symbol != kAnyRun) reached_.push_back(number);
  if (std::exchange(node.last_visit, visit_) == visit_) return;
  // A run, once entered, stays open for the rest of the name.
  if (node.symbol == kAnyRun) runs_.push_back(number);
  for (auto pattern = node.first_pattern; pattern >= 0; pattern = next_pattern_[pattern]) {
    found.push_back(pattern);
  }
  for (auto child = node.first_child; child >= 0; child = nodes_[child].sibling) {
    if (nodes_[child].symbol == kAnyRun) enter(child, found);
  }
}

}  // namespace qc
