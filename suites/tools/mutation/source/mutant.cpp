#include "suites/tools/mutation/source/mutant.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include <fmt/core.h>

#include "generators/space/random.hpp"
#include "suites/tools/mutation/source/mutators.hpp"

namespace qc {
namespace {

constexpr std::size_t kIdDigits = 10;

Position position_at(std::string_view text, Index offset) {
  const std::string_view before = text.substr(0, offset);
  return {1 + std::ranges::count(before, '\n'),
          1 + offset - static_cast<Index>(before.rfind('\n') + 1)};
}

/// The lines that hold `part`, with every run of blanks made one space.
std::string lines_around(const std::string& text, Index first, Index count) {
  const Index begin = first - position_at(text, first).column + 1;
  std::istringstream words(text.substr(begin, text.find('\n', first + count) - begin));
  std::string joined;
  for (std::string word; words >> word;) joined.append(joined.empty() ? "" : " ").append(word);
  return joined;
}

}  // namespace

Position SourceMutant::start() const {
  return position_at(file->text, replaced.first);
}

Position SourceMutant::end() const {
  return position_at(file->text, replaced.first + replaced.count);
}

std::string SourceMutant::mutated_text() const {
  return std::string(file->text).replace(replaced.first, replaced.count, replacement);
}

std::string SourceMutant::before() const {
  return lines_around(file->text, replaced.first, replaced.count);
}

std::string SourceMutant::after() const {
  return lines_around(mutated_text(), replaced.first, std::ssize(replacement));
}

std::vector<SourceMutant> mutants_of(const std::shared_ptr<const SourceFile>& file,
                                     const std::vector<std::string>& ignored_calls) {
  const Tokens tokens(file->text, file->language);
  std::vector<SourceMutant> mutants;
  std::map<std::string, Index> repeats;
  for (const Edit& edit : possible_edits(tokens, ignored_calls)) {
    SourceMutant mutant{"",
                        std::string(edit.mutator),
                        file,
                        {tokens[edit.replaced.first].begin, std::ssize(tokens.text(edit.replaced))},
                        edit.replacement};
    const std::string change =
        fmt::format("{}\n{}\n{}", file->path, mutant.before(), mutant.after());
    mutant.id = digest_of(change + std::to_string(repeats[change]++)).substr(0, kIdDigits);
    mutants.push_back(std::move(mutant));
  }
  return mutants;
}

}  // namespace qc
