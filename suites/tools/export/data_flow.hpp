// Where the values that a property judged came from. A property may add up ranks, pick rows or
// unpack codes first, and a test without the property must do the same. So the case is replayed
// on marked replies, and each reading that this suggests is confirmed on random ones.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "suites/tools/export/recording.hpp"

namespace qc {

/// Values that are read from one tensor.
struct Factor {
  std::string tensor;
  /// The calls whose tensors of that name are added up.
  std::vector<Index> calls;
  /// Unless 0, the tensor's bytes are read as codes of this many bits.
  Index bits = 0;
  bool high_first = false;
  /// The value of each code. Empty: the code itself.
  std::vector<double> table;
  /// The elements or codes that are taken. Empty: all, in order.
  std::vector<Index> positions;
};

/// Values as a product of factors, element by element.
using Reading = std::vector<Factor>;

/// A tensor of a reply.
struct Source {
  Index call;
  std::string tensor;
};

class DataFlow {
 public:
  /// Names an ExpectedWithin or an ExpectedSame in any replay: by the calls before it, its label,
  /// and how many with both came before it.
  using Key = std::tuple<Index, std::string, Index>;
  enum class Side { kActual, kExpected };

  /// The recording must outlive this.
  explicit DataFlow(const Recording& recording);

  /// The keys of the recording's own expectations, in order.
  const std::vector<Key>& keys() const { return recorded_.keys; }
  /// Empty if the values come from no reply. Nothing if they come in a way that no Reading tells.
  std::optional<Reading> reading_of(const Key& key, Side side);
  /// For each expected value, whether it rests on what the stand-in answered. A fixed
  /// implementation need not answer the same.
  std::vector<bool> rests_on_stand_in(const Key& key);
  /// The earlier reply that an input is passed on from, if nothing that is expected depends on its
  /// values.
  std::optional<Source> source_of(Index call, const std::string& input);

 private:
  using Values = std::vector<double>;
  using Names = std::set<std::string>;

  /// What one run of the case sent, got and judged.
  struct Run {
    explicit Run(const Transcript& transcript);
    /// Null if the run did not come so far.
    const Values* find(const Key& key, Side side) const;

    std::vector<TensorMap> inputs;
    std::vector<TensorMap> replies;
    std::vector<Key> keys;
    std::map<std::pair<Key, Side>, Values> judged;
  };

  /// `id` says what the alteration does, so that no replay is made twice.
  const Run& replay(const std::string& id, const Recording::Alteration& alter);
  const Run& with_noise_in(const Names& names);
  /// Sets the factor's positions, with all else that the values come from held at 1.
  bool locate(Factor& factor, const Names& names, const Key& key, Side side);
  bool tabulate(Factor& factor, const Key& key, Side side) const;
  /// Finds the calls with which the reading gives the values of a run on noise.
  bool confirm(Reading& reading, const Names& names, const Key& key, Side side);

  const Recording& recording_;
  Run recorded_;
  std::map<std::string, Run> replays_;
};

}  // namespace qc
