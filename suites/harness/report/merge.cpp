#include "suites/harness/report/merge.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include <fmt/format.h>

namespace qc {
namespace {

using NamedCount = std::pair<std::string, Index>;

bool same_plan(const PropertyResult& one, const PropertyResult& other) {
  return one.id == other.id && one.planned == other.planned &&
         std::ranges::equal(one.edge_counts, other.edge_counts, {}, &NamedCount::first,
                            &NamedCount::first);
}

/// What shows that two reports are of different runs, or null.
const char* difference(const RunReport& one, const RunReport& other) {
  if (one.release != other.release) return "release of quantcheck";
  if (one.implementation != other.implementation) return "implementation";
  if (one.tier != other.tier) return "tier";
  if (one.seed != other.seed) return "seed";
  if (one.shard.count != other.shard.count) return "number of shards";
  if (!std::ranges::equal(one.properties, other.properties, same_plan)) return "selection of cases";
  if (!std::ranges::equal(one.entries, other.entries, {}, &EntryStatus::link, &EntryStatus::link))
    return "list of expected failures";
  return nullptr;
}

void add_to(RunReport& whole, const RunReport& shard) {
  whole.withdrawn.insert(shard.withdrawn.begin(), shard.withdrawn.end());
  for (std::size_t at = 0; at < whole.properties.size(); ++at)
    whole.properties[at].add(shard.properties[at]);
  for (std::size_t at = 0; at < whole.entries.size(); ++at) {
    EntryStatus& total = whole.entries[at];
    const EntryStatus& entry = shard.entries[at];
    total.expired_on = std::max(total.expired_on, entry.expired_on);
    total.witness_passed = total.witness_passed || entry.witness_passed;
    total.passed += entry.passed;
    total.failed += entry.failed;
  }
}

std::string what_is_lacking(const std::map<Index, RunReport>& shards, Index count) {
  std::vector<std::string> errors;
  for (Index number = 1; number <= count; ++number) {
    const auto found = shards.find(number);
    if (found == shards.end()) {
      errors.push_back(fmt::format("shard {}/{} is missing", number, count));
    } else if (!found->second.error.empty()) {
      errors.push_back(fmt::format("shard {}/{}: {}", number, count, found->second.error));
    }
  }
  return fmt::format("{}", fmt::join(errors, "\n"));
}

}  // namespace

RunReport merge_shards(const std::vector<std::filesystem::path>& files) {
  std::map<Index, RunReport> shards;
  for (const std::filesystem::path& file : files) {
    const RunReport report = run_report_from(JsonView::read(file));
    if (const char* what = shards.empty() ? nullptr : difference(shards.begin()->second, report)) {
      throw InputError(file, fmt::format("is of another run than {}: the {} differs",
                                         files.front().string(), what));
    }
    if (!shards.emplace(report.shard.number, report).second) {
      throw InputError(file, fmt::format("is shard {}/{} a second time", report.shard.number,
                                         report.shard.count));
    }
  }

  RunReport whole = shards.begin()->second;
  for (const auto& [number, shard] : shards) {
    if (number != whole.shard.number) add_to(whole, shard);
  }
  whole.error = what_is_lacking(shards, whole.shard.count);
  whole.shard = {};
  return whole;
}

}  // namespace qc
