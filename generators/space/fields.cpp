#include "generators/space/fields.hpp"

#include <functional>

namespace qc {

template <class T, class Read>
void Fields::carry(std::string_view name, T& value, Read get) {
  if (reading()) {
    value = std::invoke(get, params_, name);
  } else {
    params_.set(name, value);
  }
}

bool Fields::optional(std::string_view name, bool is_default) const {
  return reading() ? params_.has(name) : mode_ == Mode::kList || !is_default;
}

void Fields::flag(std::string_view name, bool& value) {
  carry(name, value, &Params::flag);
}

void Fields::integer(std::string_view name, Index& value) {
  carry(name, value, &Params::integer);
}

void Fields::size(std::string_view name, Index& value) {
  carry(name, value, &Params::size);
}

void Fields::real(std::string_view name, double& value) {
  carry(name, value, &Params::real);
}

void Fields::text(std::string_view name, std::string& value) {
  carry(name, value, &Params::text);
}

void Fields::dtype(std::string_view name, DType& value) {
  std::string word(name_of(value));
  text(name, word);
  value = activation_type(word);
}

}  // namespace qc
