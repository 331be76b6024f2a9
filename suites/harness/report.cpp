#include "suites/harness/report.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include <fmt/format.h>

namespace qc {
namespace {

/// The controls; the marks that reorder or break a line; surrogates; and two that XML forbids.
constexpr auto kUnprintable = std::to_array<std::pair<char32_t, char32_t>>({{0x00, 0x08},
                                                                            {0x0b, 0x1f},
                                                                            {0x7f, 0x9f},
                                                                            {0x2028, 0x202e},
                                                                            {0x2066, 0x2069},
                                                                            {0xd800, 0xdfff},
                                                                            {0xfffe, 0xffff}});

struct Character {
  char32_t code;
  std::size_t bytes;
};

/// Nothing if the text does not start with UTF-8.
std::optional<Character> first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes == 0) return Character{lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return std::nullopt;
  char32_t code = lead & (0x7fU >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<char32_t, 3> kLeastOfLength{0x80, 0x800, 0x10000};
  if (code < kLeastOfLength.at(bytes - 2) || code > 0x10ffff) return std::nullopt;
  return Character{code, bytes};
}

std::string reruns_of(const Finding& finding) {
  return fmt::format("{}: it failed {} of {} runs",
                     finding.failing_runs == finding.runs ? "deterministic" : "flaky",
                     finding.failing_runs, finding.runs);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::optional<Character> character = first_character(text);
    const auto [code, bytes] =
        character.value_or(Character{static_cast<unsigned char>(text.front()), 1});
    const auto holds = [wanted = code](const auto& range) {
      return wanted >= range.first && wanted <= range.second;
    };
    if (character && std::ranges::none_of(kUnprintable, holds)) {
      shown += text.substr(0, bytes);
    } else {
      shown += bytes == 1 ? fmt::format("\\x{:02x}", unsigned{code})
                          : fmt::format("\\u{:04x}", unsigned{code});
    }
    text.remove_prefix(bytes);
  }
  return shown;
}

std::string field(std::string_view label, std::string_view text) {
  std::string result = fmt::format("  {:<8}", label);
  for (const char letter : printable(text))
    result += letter == '\n' ? fmt::format("\n{:10}", "") : std::string(1, letter);
  return result + "\n";
}

std::string describe(const Implementation& implementation) {
  std::string text = implementation.spec().name;
  if (const std::string version = implementation.declaration().text("version", "");
      !version.empty()) {
    text += " (" + version + ")";
  }
  if (const std::string device = implementation.declaration().text("device", ""); !device.empty()) {
    text += " on " + device;
  }
  if (const auto& mutants = implementation.spec().mutants; !mutants.empty()) {
    text += fmt::format(", with {} on", fmt::join(mutants, " and "));
  }
  return printable(text);
}

std::string headline(const Failure& failure) {
  return kFailureNames(failure.kind) +
         (failure.operation.empty() ? "" : " in " + failure.operation);
}

std::string to_text(const Finding& finding) {
  const Failure& failure = finding.failure;
  std::string text = printable(fmt::format("FAILED {}: {}\n", finding.property, headline(failure)));
  text += field("case", finding.description) + field("what", failure.what());
  const Diagnosis& diagnosis = failure.diagnosis;
  if (!diagnosis.where.empty()) text += field("where", diagnosis.where);
  if (finding.stage) {
    const auto& [id, stage_failure] = *finding.stage;
    text += field("stage", fmt::format("{} is the first to fail alone: {}\n{}", id,
                                       kFailureNames(stage_failure.kind), stage_failure.what()));
  }
  if (diagnosis.cause) {
    text += field("cause", fmt::format("{} ({})", diagnosis.cause->words,
                                       kMistakeNames(diagnosis.cause->kind)));
  } else if (diagnosis.searched) {
    text += field("cause", "not known: no generic mistake reproduces the output");
  }
  if (finding.runs > 1) text += field("rerun", reruns_of(finding));
  if (!finding.file.empty()) text += field("replay", "quantcheck replay " + finding.file.string());
  return text;
}

}  // namespace qc
