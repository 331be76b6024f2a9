#include <algorithm>

#include <fmt/core.h>

#include "suites/tools/audit/values/module_rules.hpp"

namespace qc::audit {
namespace {

/// What is wrong with one expert's group index.
std::optional<Fault> fault_of_group_index(const ModuleData& data, const TensorData& index,
                                          Index expert) {
  const Quantization& weights = data.scheme->weights;
  const Index cols = data.size->cols;
  const Index size = weights.group_size == 0 ? cols : weights.group_size;
  std::vector<Index> members(weights.groups_in(cols));
  std::optional<std::pair<Index, Index>> outside;
  Index unfilled = 0;
  bool in_order = true;
  Index col = 0;
  index.read_int32(index.bytes_of(expert), [&](Index group) {
    if (group >= 0 && group < std::ssize(members)) {
      ++members[group];
    } else if (!outside) {
      outside = {col, group};
    }
    unfilled += group == -1 ? 1 : 0;
    in_order &= group == col++ / size;
  });

  const std::string subject = fmt::format(
      "Its {}{}", index.name, index.stacked ? fmt::format(" in expert {}", expert) : "");
  if (in_order) return std::nullopt;
  if (unfilled == col && may_be_unfilled(index.name)) {
    if (!data.scheme->act_order) return std::nullopt;
    return Fault{"group-index", "unfilled",
                 subject + " is -1 throughout, though the config asks for activation order.",
                 Severity::kWarning};
  }
  if (outside) {
    return Fault{"group-index", "range",
                 fmt::format("{} gives input {} the group {}, outside 0 to {}.", subject,
                             outside->first, outside->second, members.size() - 1)};
  }
  if (const auto fullest = std::ranges::max_element(members); *fullest > size) {
    return Fault{"group-index", "size",
                 fmt::format("{} puts {} inputs in group {}, but a group has {}.", subject,
                             *fullest, fullest - members.begin(), size)};
  }
  if (data.scheme->act_order) return std::nullopt;
  return Fault{"group-index", "order",
               subject +
                   " reorders the inputs, but the config declares no activation order, so engines "
                   "ignore it and take the wrong scales."};
}

}  // namespace

void check_group_index(const ModuleData& data, Faults& faults) {
  const TensorData* index = data.find(TensorUse::kGroupIndex);
  if (index == nullptr || index->dtype != DType::kI32 || !data.size || data.size->cols == 0) return;
  for (Index expert = 0; expert < std::ssize(index->tallies); ++expert) {
    if (std::optional<Fault> fault = fault_of_group_index(data, *index, expert)) {
      faults.add(std::move(fault));
      return;
    }
  }
}

}  // namespace qc::audit
