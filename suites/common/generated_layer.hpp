// A generated MoE layer, made ready to send, and the room that it takes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "suites/common/layer_under_test.hpp"

namespace qc {

/// Writes a case's checkpoint into a folder of the trial's.
LayerSource write_layer(Trial& trial, const MoeCase& moe_case,
                        const std::vector<QuantizedExpert>& logical);

/// A case's layer for LayerUnderTest, in one copy: on disk for moe.load, and otherwise only in the
/// call to moe.experts. A large one serves the next case too, if that has the same weights. Throws
/// InputError if there is no room for it.
std::shared_ptr<const LayerSource> generated_layer(Trial& trial, const MoeCase& moe_case);

/// What it takes to send a layer of that many bytes, which is on disk already if it is `loaded`.
Room room_to_send(Index layer_bytes, bool loaded, const Declaration& declaration);
/// The same for a layer that is still to be generated.
Room room_to_generate(const MoeCase& moe_case, bool loaded, const Declaration& declaration);

/// The case without what only its batch and its ranks depend on.
MoeCase weights_of(MoeCase moe_case);

}  // namespace qc
