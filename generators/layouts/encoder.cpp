#include "generators/layouts/encoder.hpp"

#include <numeric>

#include "references/formats/lookup.hpp"

namespace qc {

CodeBook unsigned_codes(const Scheme& scheme, DType /*dtype*/) {
  CodeBook book{std::vector<float>(1U << scheme.bits), static_cast<float>(1U << (scheme.bits - 1))};
  std::iota(book.levels.begin(), book.levels.end(), 0.0F);
  return book;
}

std::span<const Encoder> encoders() {
  static const std::vector<Encoder> all{
      pack_quantized_encoder(4),
      pack_quantized_encoder(8),
      float_encoder(),
  };
  return all;
}

const Encoder& encoder_of(std::string_view layout) {
  return find_by_id(encoders(), layout, "layout");
}

}  // namespace qc
