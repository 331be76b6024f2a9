#include "generators/weights/scheme_params.hpp"

#include "generators/layouts/encoder.hpp"

namespace qc {

Scheme scheme_in(const Params& params) {
  const Encoder& encoder = encoder_of(params.text("layout"));
  return {encoder.id,
          params.size("bits"),
          params.integer("group_size"),
          params.integer("block_rows"),
          params.flag("symmetric"),
          params.flag("act_order"),
          encoder.schemes.front().activations};
}

Params with_scheme(const Scheme& scheme, const Params& rest) {
  Params params{
      {"layout", scheme.layout},         {"bits", scheme.bits},
      {"group_size", scheme.group_size}, {"block_rows", scheme.block_rows},
      {"symmetric", scheme.symmetric},   {"act_order", scheme.act_order},
  };
  return params.set_all(rest);
}

}  // namespace qc
