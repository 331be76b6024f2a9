#include "suites/tools/export/code.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace qc {
namespace {

/// Items that are wider than this together get a line each.
constexpr std::size_t kWidth = 72;

/// Octal escapes mean the same byte in both languages, and adjacent literals are joined in both.
Code text_literal(std::string_view text) {
  std::string quoted = "\"";
  bool is_ascii = true;
  for (std::size_t left = text.size(); const unsigned char byte : text) {
    --left;
    is_ascii &= byte < 0x80;
    if (byte == '\n') {
      quoted += left == 0 ? "\\n" : "\\n\"\n\"";
    } else if (byte == '"' || byte == '\\') {
      quoted += {'\\', static_cast<char>(byte)};
    } else {
      quoted += byte < ' ' || byte > '~' ? fmt::format("\\{:03o}", byte)
                                         : std::string(1, static_cast<char>(byte));
    }
  }
  quoted += '"';
  if (is_ascii) return quoted;
  return {"os.fsdecode((" + quoted + ").encode(\"latin-1\"))", quoted};
}

Code enclosed(const Code& open, const std::vector<Code>& items, const Code& close) {
  const Code line = joined(items, ", ");
  if (line.python.size() <= kWidth && line.python.find('\n') == std::string::npos)
    return open + line + close;
  return open + indented("\n" + joined(items, ",\n")) + Code(",\n", "") + close;
}

}  // namespace

Code& Code::operator+=(const Code& more) {
  python += more.python;
  cpp += more.cpp;
  return *this;
}

Code operator+(Code left, const Code& right) {
  return left += right;
}

Code joined(const std::vector<Code>& parts, const Code& separator) {
  Code all;
  for (const Code& part : parts) all += &part == parts.data() ? part : separator + part;
  return all;
}

Code indented(Code code) {
  const auto indent = [](const std::string& text, const char* spaces) {
    std::string result;
    for (std::size_t at = 0; at < text.size(); ++at) {
      result += text[at];
      if (text[at] == '\n' && text[at + 1] != '\n') result += spaces;
    }
    return result;
  };
  code.python = indent(code.python, "    ");
  code.cpp = indent(code.cpp, "  ");
  return code;
}

Code literal(const Params::Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return text_literal(*text);
  if (const bool* flag = std::get_if<bool>(&value))
    return *flag ? Code("True", "true") : Code("False", "false");
  // JSON gives a whole real its decimal point.
  return std::visit([](const auto& number) { return compact(number); }, value);
}

Code list_of(const std::vector<Code>& items) {
  return enclosed({"[", "{"}, items, {"]", "}"});
}

Code list_of(const Shape& shape) {
  std::vector<Code> sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), literal);
  return list_of(sizes);
}

Code dictionary_of(const Params& entries) {
  std::vector<Code> items;
  for (const auto& [name, value] : entries.entries()) {
    items.push_back(Code("", "{") + literal(name) + Code(": ", ", ") + indented(literal(value)) +
                    Code("", "}"));
  }
  return enclosed("{", items, "}");
}

Code call_of(const std::string& function, const std::vector<Code>& arguments) {
  if (arguments.size() == 1 && arguments.front().python.starts_with('{'))
    return function + "(" + arguments.front() + ")";
  return enclosed(function + "(", arguments, ")");
}

}  // namespace qc
