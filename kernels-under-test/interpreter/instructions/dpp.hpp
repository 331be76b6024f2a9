// Data-parallel primitives: modifiers with which a lane takes its first source from another lane.
#pragma once

#include <optional>

#include "interpreter/machine/wave.hpp"

namespace interpreter {

class Dpp {
 public:
  /// Takes the instruction's DPP modifiers, if it has any.
  static std::optional<Dpp> take(Instruction& instruction);

  /// Fills `count` rows of `to`, and returns the lanes that are to write a result.
  u64 move(const Wave& wave, const Row* from, int count, Row* to) const;

 private:
  /// The lane that each reads, and the lanes for which there is one.
  std::array<u8, kMostLanes> origin_{};
  u64 has_origin_ = 0;
  /// By row_mask and bank_mask.
  u64 enabled_ = 0;
  /// A lane with nothing to read takes zero, where it would otherwise be left out.
  bool reads_zero_ = false;
  bool reads_inactive_ = false;
};

}  // namespace interpreter
