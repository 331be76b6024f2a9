// The fixed tables that the codes of ggml's IQ types index.
#pragma once

#include <array>

#include "references/base/grid.hpp"

namespace qc::ggml {

/// A row for each code, with the four or eight neighbouring weights that it stands for.
using Codebook = Grid<int>;

const Codebook& iq2_xxs_codebook();
const Codebook& iq2_xs_codebook();
const Codebook& iq2_s_codebook();
const Codebook& iq3_xxs_codebook();
const Codebook& iq3_s_codebook();
/// Of IQ1_S and IQ1_M.
const Codebook& iq1_codebook();

/// IQ1 moves each run of weights up or down by this much of its step.
inline constexpr double kIq1Shift = 0.125;

/// What the codes of IQ4_NL and IQ4_XS stand for.
inline constexpr std::array<int, 16> kIq4Levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                                1,    13,   25,  38,  53,  69,  89,  113};

}  // namespace qc::ggml
