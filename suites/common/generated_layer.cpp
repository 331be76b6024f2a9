#include "suites/common/generated_layer.hpp"

#include <algorithm>

#include "generators/cases/moe/checkpoint.hpp"
#include "generators/weights/matrix_maker.hpp"

namespace qc {
namespace {

/// A case that was typed may have any sizes, and their product must not overflow.
constexpr Index kMostBytes = Index{1} << 60;

LayerSource source_of(const MoeCase& moe_case, const std::vector<QuantizedExpert>& logical,
                      const std::filesystem::path& folder, bool loaded) {
  LayerSource source{folder,
                     moe_case.layer,
                     block_name(moe_case),
                     as_experts(logical),
                     moe_case.scheme,
                     make_static_scales(moe_case)};
  source.exact = moe_case.data == MoeData::kExact;
  // LayerUnderTest says why moe.experts takes no other stacked checkpoint.
  const bool goes_in_call = !loaded && (!moe_case.stacked || moe_case.is_gpt_oss());
  if (goes_in_call || encoder_of(moe_case.scheme.layout).is_unpacked()) {
    source.tensors = expert_tensors(moe_case, logical);
  } else {
    write_moe_checkpoint(folder, moe_case, logical);
  }
  return source;
}

}  // namespace

LayerSource write_layer(Trial& trial, const MoeCase& moe_case,
                        const std::vector<QuantizedExpert>& logical) {
  return source_of(moe_case, logical, trial.new_directory(), true);
}

std::shared_ptr<const LayerSource> generated_layer(Trial& trial, const MoeCase& moe_case) {
  const Declaration& declaration = trial.declaration();
  const bool loaded =
      loads_checkpoints(declaration, support_of(moe_case.scheme, declaration).family);
  return trial.reusable<LayerSource>(
      to_string(weights_of(moe_case).params()), room_to_generate(moe_case, loaded, declaration),
      [&](const std::filesystem::path& folder) {
        return source_of(moe_case, make_experts(moe_case), folder, loaded);
      });
}

Room room_to_send(Index layer_bytes, bool loaded, const Declaration& declaration) {
  // In shared memory, or else in the implementation's own.
  return {.memory = !loaded || runs_on_cpu(declaration) ? layer_bytes : 0};
}

Room room_to_generate(const MoeCase& moe_case, bool loaded, const Declaration& declaration) {
  const Index matrix = moe_case.hidden * moe_case.intermediate;
  const MatrixBytes each = bytes_of_matrix(moe_case.scheme, moe_case.dtype, matrix);
  const Index matrices = activation_of(moe_case.extra).gated() ? 3 : 2;
  const Index layer = std::min(moe_case.experts * matrices, kMostBytes / each.stored) * each.stored;
  Room room = room_to_send(layer, loaded, declaration);
  room.memory += distinct_experts(moe_case) * 3 * (each.logical + each.stored);
  if (loaded) room.disk = layer;
  return room;
}

MoeCase weights_of(MoeCase moe_case) {
  moe_case.parallelism = {};
  // Static scales are calibrated on the batch.
  if (moe_case.scheme.has_static_activations()) return moe_case;
  moe_case.tokens = 1;
  moe_case.batch = 0;
  return moe_case;
}

}  // namespace qc
