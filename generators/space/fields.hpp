// A case lists its fields once, in a member `fields(Fields&)`. Reading it, writing it, printing it
// and the names that a saved case may hold all follow from that list.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "generators/space/params.hpp"
#include "references/base/lookup.hpp"

namespace qc {

/// Carries each field from parameters into a case, or the other way.
class Fields {
 public:
  /// Throws InputError for a parameter that is missing or of the wrong type.
  template <class Case>
  static Case read(const Params& params) {
    Case result;
    Fields fields(Mode::kRead, params);
    result.fields(fields);
    return result;
  }
  static Params write(auto from) { return visit(Mode::kWrite, from); }
  /// Of all fields, the optional ones too.
  static std::vector<std::string> names(auto any) { return visit(Mode::kList, any).names(); }

  bool reading() const { return mode_ == Mode::kRead; }
  /// Whether to visit a field that is left out while it has its default.
  bool optional(std::string_view name, bool is_default) const;

  void flag(std::string_view name, bool& value);
  void integer(std::string_view name, Index& value);
  /// An integer from 1 to 2^31.
  void size(std::string_view name, Index& value);
  void real(std::string_view name, double& value);
  void text(std::string_view name, std::string& value);
  void dtype(std::string_view name, DType& value);
  template <class Enum, std::size_t Count>
  void choice(std::string_view name, Enum& value, const EnumNames<Enum, Count>& names) {
    std::string word = names(value);
    text(name, word);
    value = names.parse(word);
  }

 private:
  enum class Mode { kRead, kWrite, kList };

  Fields(Mode mode, Params params) : mode_(mode), params_(std::move(params)) {}
  static Params visit(Mode mode, auto& from) {
    Fields fields(mode, {});
    from.fields(fields);
    return std::move(fields.params_);
  }
  template <class T, class Read>
  void carry(std::string_view name, T& value, Read get);

  Mode mode_;
  Params params_;
};

}  // namespace qc
