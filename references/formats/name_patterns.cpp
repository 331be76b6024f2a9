#include "references/formats/name_patterns.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "references/formats/limits.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace qc {
namespace {

// An outline is a loose form of a pattern: letters and the two wildcards below. It matches the
// start of every name that the pattern matches. All outlines share one trie, so a name is tried
// only against the few patterns whose outline it fits.
using Outline = std::u16string;
constexpr char16_t kAnyLetter = 256;
constexpr char16_t kAnyRun = 257;

constexpr auto kNowhere = std::string_view::npos;

char16_t symbol_of(char letter) {
  return static_cast<unsigned char>(letter);
}

bool is_punctuation(char letter) {
  return std::ispunct(static_cast<unsigned char>(letter)) != 0;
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

/// Whatever is not a single letter becomes a run. The empty outline, which fits every name, is the
/// answer to anything unusual.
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
      if (!is_class && !is_punctuation(escaped)) return {};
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

bool has_segments(std::string_view name, std::string_view segments) {
  for (std::size_t at = name.find(segments); at != kNowhere; at = name.find(segments, at + 1)) {
    const std::size_t end = at + segments.size();
    if ((at == 0 || name[at - 1] == '.') && (end == name.size() || name[end] == '.')) return true;
  }
  return false;
}

class OutlineTrie {
 public:
  void add(const Outline& outline, std::int32_t pattern) {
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

  /// The patterns whose outlines fit. `steps` grows by the work done.
  std::vector<std::int32_t> candidates(std::string_view name, Index& steps) {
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

 private:
  struct Node {
    char16_t symbol = 0;
    std::int32_t first_child = -1;
    std::int32_t sibling = -1;
    std::int32_t first_pattern = -1;
    std::uint32_t last_visit = 0;
  };

  void enter(std::int32_t number, std::vector<std::int32_t>& found) {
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

  std::vector<Node> nodes_ = std::vector<Node>(1);
  /// For each pattern, another with the same outline.
  std::vector<std::int32_t> next_pattern_;
  std::uint32_t visit_ = 0;
  std::vector<std::int32_t> current_;
  std::vector<std::int32_t> reached_;
  std::vector<std::int32_t> runs_;
};

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

}  // namespace

std::string regex_of_glob(std::string_view glob) {
  std::string regex;
  for (std::size_t at = 0; at < glob.size(); ++at) {
    const char letter = glob[at];
    const bool negated = glob.substr(at).starts_with("[!");
    const std::size_t first = at + (negated ? 2 : 1);
    if (const std::size_t close = letter == '[' ? glob.find(']', first + 1) : kNowhere;
        close != kNowhere) {
      regex += negated ? "[^" : "[";
      for (const char member : glob.substr(first, close - first)) {
        if (member != '-' && is_punctuation(member)) regex += '\\';
        regex += member;
      }
      regex += ']';
      at = close;
    } else if (letter == '*' || letter == '?') {
      if (letter == '?' || at == 0 || glob[at - 1] != '*') regex += letter == '*' ? ".*" : ".";
    } else {
      if (letter != '_' && is_punctuation(letter)) regex += '\\';
      regex += letter;
    }
  }
  return regex + "$";
}

class NamePatterns::Table {
 public:
  Table() {
    constexpr std::uint32_t kHeapKibibytes = 16 * 1024;
    pcre2_set_heap_limit(context_.get(), kHeapKibibytes);
  }

  void add(Syntax syntax, std::string_view text, const JsonView& source, Index id) {
    bytes_ += std::ssize(text);
    if (std::ssize(text) > limits::kPatternBytes) {
      source.reject(
          fmt::format("is past the limit of {} bytes for a pattern", limits::kPatternBytes));
    }
    if (bytes_ > limits::kPatternListBytes) {
      source.reject(
          fmt::format("brings its list past the limit of {} bytes", limits::kPatternListBytes));
    }
    Pattern pattern{syntax, std::string(text), source, id};
    Outline outline;
    if (syntax == Syntax::kGlob || syntax == Syntax::kRegex) {
      const std::string regex = syntax == Syntax::kGlob ? regex_of_glob(text) : pattern.text;
      compile(regex, pattern);
      outline = outline_of_regex(regex);
    } else {
      if (syntax != Syntax::kExact) outline += kAnyRun;
      for (const char letter : text) outline += symbol_of(letter);
    }
    trie_.add(outline, static_cast<std::int32_t>(patterns_.size()));
    patterns_.push_back(std::move(pattern));
  }

  std::vector<Index> matches(std::string_view name) {
    std::vector<Index> ids;
    if (patterns_.empty()) return ids;
    // Unused allowance is not saved up, or many cheap names would pay for a long stall.
    spent_ = std::max<Index>(0, spent_ - limits::kMatchingStepsPerName);
    Index steps = 0;
    for (const std::int32_t candidate : trie_.candidates(name, steps)) {
      const Pattern& pattern = patterns_[candidate];
      if (confirm(pattern, name)) ids.push_back(pattern.id);
    }
    spend(steps, patterns_.back());
    std::ranges::sort(ids);
    ids.erase(std::ranges::unique(ids).begin(), ids.end());
    return ids;
  }

 private:
  struct Pattern {
    Syntax syntax;
    std::string text;
    JsonView source;
    Index id;
    Owned<pcre2_code> code{nullptr, pcre2_code_free};
  };

  void compile(const std::string& regex, Pattern& pattern) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    pattern.code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(regex.data()), regex.size(),
                                     PCRE2_ANCHORED, &error, &offset, nullptr));
    if (!pattern.code) {
      std::array<PCRE2_UCHAR, 160> cause{};
      pcre2_get_error_message(error, cause.data(), cause.size());
      pattern.source.reject(fmt::format("is not a valid {}: {}, at offset {} of '{:.200}'",
                                        pattern.syntax == Syntax::kGlob ? "glob" : "regex",
                                        reinterpret_cast<const char*>(cause.data()), offset,
                                        regex));
    }
    std::size_t compiled_bytes = 0;
    pcre2_pattern_info(pattern.code.get(), PCRE2_INFO_SIZE, &compiled_bytes);
    spend(static_cast<Index>(compiled_bytes), pattern);
  }

  bool confirm(const Pattern& pattern, std::string_view name) {
    if (pattern.code) return run(pattern, name);
    spend(std::ssize(name), pattern);
    if (pattern.syntax == Syntax::kSegments) return has_segments(name, pattern.text);
    // For a substring, the outline is the pattern.
    return pattern.syntax == Syntax::kSubstring || name == pattern.text;
  }

  /// PCRE2 does not say how many steps it took, so it is allowed more and more until it finishes.
  bool run(const Pattern& pattern, std::string_view name) {
    // One of its steps may scan the name, or copy the groups of the pattern.
    const Index cost = 1 + (std::ssize(name) + std::ssize(pattern.text)) / 128;
    for (Index allowed = 64; allowed <= limits::kRegexSteps; allowed *= 4) {
      spend(allowed * cost, pattern);
      pcre2_set_match_limit(context_.get(), allowed);
      const int result = pcre2_match(pattern.code.get(), reinterpret_cast<PCRE2_SPTR>(name.data()),
                                     name.size(), 0, 0, match_.get(), context_.get());
      if (result >= PCRE2_ERROR_NOMATCH) return result >= 0;
    }
    pattern.source.reject(fmt::format("is past the limit of {} regex steps on {}: '{:.200}'",
                                      limits::kRegexSteps, name, pattern.text));
  }

  void spend(Index steps, const Pattern& pattern) {
    spent_ += steps;
    if (spent_ <= limits::kMatchingSteps) return;
    pattern.source.reject(fmt::format("brings its list past the limit of {} regex steps: '{:.200}'",
                                      limits::kMatchingSteps, pattern.text));
  }

  std::vector<Pattern> patterns_;
  OutlineTrie trie_;
  Index bytes_ = 0;
  Index spent_ = 0;
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr),
                                      pcre2_match_context_free};
  Owned<pcre2_match_data> match_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

NamePatterns::NamePatterns() : table_(std::make_unique<Table>()) {}
NamePatterns::~NamePatterns() = default;
NamePatterns::NamePatterns(NamePatterns&& other) noexcept = default;
NamePatterns& NamePatterns::operator=(NamePatterns&& other) noexcept = default;

void NamePatterns::add(Syntax syntax, std::string_view text, const JsonView& source, Index id) {
  table_->add(syntax, text, source, id);
}

std::vector<Index> NamePatterns::matches(std::string_view name) const {
  return table_->matches(name);
}

}  // namespace qc
