// Source text in Python and in C++ at once. The two harnesses in kernel_harness/ have the same
// functions, so a test differs between them only in punctuation.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "generators/space/params.hpp"
#include "references/base/tensor.hpp"

namespace qc {

struct Code {
  Code() = default;
  /// Only for our own words. Anyone else's text must go through literal().
  Code(const char* both) : python(both), cpp(both) {}
  Code(const std::string& both) : python(both), cpp(both) {}
  Code(std::string in_python, std::string in_cpp)
      : python(std::move(in_python)), cpp(std::move(in_cpp)) {}

  Code& operator+=(const Code& more);
  bool empty() const { return python.empty(); }

  std::string python;
  std::string cpp;
};

Code operator+(Code left, const Code& right);
Code joined(const std::vector<Code>& parts, const Code& separator);
/// The code one level deeper, but for its first line.
Code indented(Code code);

Code literal(const Params::Value& value);
Code list_of(const std::vector<Code>& items);
Code list_of(const Shape& shape);
Code dictionary_of(const Params& entries);
/// "name(argument, ...)"
Code call_of(const std::string& function, const std::vector<Code>& arguments);

}  // namespace qc
