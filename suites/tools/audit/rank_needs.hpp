// What a model asks of the number of ranks, in terms that safetensors and GGUF share.
#pragma once

#include <set>
#include <string>

#include "references/base/grid.hpp"

namespace qc::audit {

/// The ranks that an engine is asked to load on. Experts are shared out over `ep` of them, and each
/// is split over what is left of `tp`.
struct Ranks {
  Index tp = 1;
  Index ep = 1;
};

/// A size that must make equal pieces, each a multiple of `unit`.
struct RankNeed {
  enum class Over {
    kTensorRanks,
    kExpertRanks,
    /// The ranks that hold pieces of the same expert.
    kRanksOfAnExpert,
    /// The tensor-parallel ranks, if they are no more than `size`. More must hold equal copies.
    kTensorRanksOrCopies,
  };

  Over over = Over::kTensorRanks;
  Index size = 0;
  Index unit = 1;
  /// Unless it is 0, further ranks get copies, and the pieces are at most this many.
  Index most_pieces = 0;

  Index pieces(Ranks ranks) const;
  bool is_met(Ranks ranks) const;
  auto operator<=>(const RankNeed&) const = default;
};

/// A sentence that names the nearest options which meet every need.
std::string fitting_ranks(const std::set<RankNeed>& needs, Ranks asked);

}  // namespace qc::audit
