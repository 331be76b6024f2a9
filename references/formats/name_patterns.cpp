#include "references/formats/name_patterns.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "references/base/limits.hpp"
#include "references/formats/name_outline.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace qc {
namespace {

constexpr auto kNowhere = std::string_view::npos;

bool is_punctuation(char letter) {
  return std::ispunct(static_cast<unsigned char>(letter)) != 0;
}

bool has_segments(std::string_view name, std::string_view segments) {
  for (std::size_t at = name.find(segments); at != kNowhere; at = name.find(segments, at + 1)) {
    const std::size_t end = at + segments.size();
    if ((at == 0 || name[at - 1] == '.') && (end == name.size() || name[end] == '.')) return true;
  }
  return false;
}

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

bool is_regex(std::string_view text) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  const Owned<pcre2_code> code(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                             0, &error, &offset, nullptr),
                               pcre2_code_free);
  return code != nullptr;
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
      outline = outline_of_text(text, syntax == Syntax::kExact);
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
