// ggml's IQ types, whose codes index a table. Each function is a BlockType's decoder.
#pragma once

#include <cstddef>

namespace qc::ggml {

void decode_iq1_s(const std::byte* block, double* values, double* offsets);
void decode_iq1_m(const std::byte* block, double* values, double* offsets);
void decode_iq2_xxs(const std::byte* block, double* values, double* offsets);
void decode_iq2_xs(const std::byte* block, double* values, double* offsets);
void decode_iq2_s(const std::byte* block, double* values, double* offsets);
void decode_iq3_xxs(const std::byte* block, double* values, double* offsets);
void decode_iq3_s(const std::byte* block, double* values, double* offsets);
void decode_iq4_nl(const std::byte* block, double* values, double* offsets);
void decode_iq4_xs(const std::byte* block, double* values, double* offsets);

}  // namespace qc::ggml
