#include "references/formats/layouts/stored_module.hpp"

#include <fmt/core.h>

namespace qc {

std::string stacked_name(std::string_view projection, std::string_view suffix) {
  constexpr std::string_view kWeight = "weight";
  if (!suffix.starts_with(kWeight)) return fmt::format("{}_{}", projection, suffix);
  return fmt::format("{}{}", projection, suffix.substr(kWeight.size()));
}

bool StoredModule::has(std::string_view suffix) const {
  return checkpoint_.contains(full_name(suffix));
}

Tensor StoredModule::tensor(std::string_view suffix) const {
  const Tensor& stored = checkpoint_.tensor(full_name(suffix));
  if (!expert_) return stored;
  const Shape& shape = stored.shape();
  if (shape.empty() || shape[0] <= *expert_) {
    reject(suffix, fmt::format("is {}, and has no expert {}", stored.type_and_shape(), *expert_));
  }
  const std::byte* slice = stored.data() + *expert_ * (std::ssize(stored.bytes()) / shape[0]);
  return {stored.dtype(), Shape(shape.begin() + 1, shape.end()),
          std::shared_ptr<const std::byte>(std::make_shared<Tensor>(stored), slice)};
}

Tensor StoredModule::tensor(std::string_view suffix, DType dtype, const Shape& shape) const {
  Tensor found = tensor(suffix);
  if (found.dtype() != dtype || found.shape() != shape) {
    reject(suffix,
           fmt::format("is {}{}, and should be {} {}", found.type_and_shape(),
                       expert_ ? " for each expert" : "", name_of(dtype), to_string(shape)));
  }
  return found;
}

void StoredModule::reject(std::string_view suffix, const std::string& complaint) const {
  checkpoint_.reject(full_name(suffix), complaint);
}

std::string StoredModule::full_name(std::string_view suffix) const {
  return expert_ ? stacked_name(name_, suffix) : fmt::format("{}.{}", name_, suffix);
}

}  // namespace qc
