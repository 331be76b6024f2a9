#pragma once

#include <string>
#include <utility>
#include <vector>

#include "generators/space/case_space.hpp"

namespace qc {

/// Cases that are walked, not sampled: case i of a run is entry i of the list, round and round.
class ListedSpace : public CaseSpace {
 public:
  struct Entry {
    Params params;
    /// Empty if it is in none.
    std::string edge_class;
  };

  explicit ListedSpace(std::vector<Entry> entries) : entries_(std::move(entries)) {}

  Params at(Index index) const { return entries_[index % entries_.size()].params; }
  Params draw() const override { return choose_from(entries_).params; }
  std::vector<Params> simpler(const Params& /*params*/) const override { return {}; }
  std::vector<std::string> edge_classes() const override;
  std::vector<std::string> classify(const Params& params) const override;

 private:
  std::vector<Entry> entries_;
};

}  // namespace qc
