#include "builtin/loader/name_pattern.hpp"

#include <cctype>
#include <stdexcept>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace builtin {
namespace {

PCRE2_SPTR units_of(const std::string& text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

}  // namespace

NamePattern::NamePattern(const std::string& expression) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(units_of(expression), expression.size(), PCRE2_ANCHORED, &error,
                                   &offset, nullptr);
  if (code == nullptr) throw std::runtime_error("bad regular expression: " + expression);
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
}

NamePattern NamePattern::from_glob(const std::string& glob) {
  std::string expression;
  for (const char letter : glob) {
    if (letter == '*' || letter == '?') {
      expression += letter == '*' ? ".*" : ".";
      continue;
    }
    if (std::ispunct(static_cast<unsigned char>(letter)) != 0) expression += '\\';
    expression += letter;
  }
  return NamePattern(expression + "$");
}

bool NamePattern::matches(const std::string& name) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  return pcre2_match(static_cast<const pcre2_code*>(code_.get()), units_of(name), name.size(), 0, 0,
                     match.get(), nullptr) >= 0;
}

}  // namespace builtin
