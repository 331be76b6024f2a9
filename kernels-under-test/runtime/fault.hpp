#pragma once

namespace runtime {

/// What a kernel did that an AMD GPU would answer with wrong numbers, or could not run. The back
/// ends that emulate one fail the launch instead.
enum class Fault { kNone, kNoSuchInstruction, kPartialWave, kHalfWavesDiffer, kRace };

/// The fault of the last launch, once.
Fault take_fault();

constexpr const char* describe(Fault fault) {
  switch (fault) {
    case Fault::kNone: break;
    case Fault::kNoSuchInstruction: return "this device has no such matrix instruction";
    case Fault::kPartialWave: return "a matrix instruction was reached by only part of a wave";
    case Fault::kHalfWavesDiffer:
      return "the two halves of a wave gave different operands to a gfx11 WMMA instruction";
    case Fault::kRace:
      return "a data race: two threads stored different values at one address, with no barrier "
             "between them and no atomic";
  }
  return "no fault";
}

}  // namespace runtime
