// Which MoE layers an implementation declares. The `moe` keys describe those in `moe.layouts`, and
// the `fp8` keys those in `fp8.layouts`, whose FP8 or MXFP4 weights have the usual activations.
#pragma once

#include <string>
#include <vector>

#include "generators/cases/moe/support.hpp"
#include "suites/harness/contract/declaration.hpp"

namespace qc {

MoeSupport moe_support(const Declaration& declaration);
MoeSupport fp8_layer_support(const Declaration& declaration);
/// Whichever of the two a layer in this scheme falls under.
MoeSupport support_of(const Scheme& scheme, const Declaration& declaration);

/// Whether those layers go to `moe.load`, and not to `moe.experts`.
bool loads_checkpoints(const Declaration& declaration, std::string_view family);
/// Throws Skip unless the whole path is offered, in either form.
void require_whole_path(const Declaration& declaration, std::string_view family = "moe");
/// Throws Skip unless it is declared.
void require_extra(const MoeSupport& support, MoeExtra extra);

}  // namespace qc
