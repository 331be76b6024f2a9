// The parts of an input: a safetensors header, its model's config, an index or nothing, and data.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "references/base/files.hpp"
#include "references/formats/layouts/decoder.hpp"
#include "references/formats/safetensors.hpp"
#include "references/model/moe_block.hpp"
#include "references/model/moe_layer.hpp"
#include "suites/selftest/fuzz/support.hpp"

namespace qc::fuzz {
namespace {

/// Zeros follow the data, so that a short input can describe whole matrices.
constexpr std::uintmax_t kFileBytes = 1 << 20;

void read_outer_rows(const WeightMatrix& weights) {
  std::vector<double> values(weights.cols());
  weights.dequantize_row(0, values);
  weights.dequantize_row(weights.rows() - 1, values);
}

void read_modules(const Checkpoint& checkpoint) {
  std::string previous;
  for (const std::string& tensor : checkpoint.names_starting_with("")) {
    const std::string module = tensor.substr(0, tensor.rfind('.'));
    if (module == previous) continue;
    previous = module;
    allow_refusal([&] { read_outer_rows(*decode_module({checkpoint, module}).weights); });
  }
}

void read_layer(const Checkpoint& checkpoint, Index number) {
  const MoeLayer layer(checkpoint, number);
  const Expert& last = layer.experts().back();
  for (const Linear& linear : {last.gate, last.up, last.down}) read_outer_rows(*linear.weights);
  layer.stacked_tensors();
  layer.dtype();
}

}  // namespace

void try_input(std::string_view input, const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "model.safetensors";
  // First as a whole file, whose header's length may be wrong.
  write_file(file, input);
  allow_refusal([&] { read_safetensors(file); });

  const std::string_view header = take_part(input);
  write_file(folder / "config.json", take_part(input));
  if (const std::string_view index = take_part(input); !index.empty())
    write_file(folder / "model.safetensors.index.json", index);
  const std::uint64_t length = header.size();
  write_file(file, {std::as_bytes(std::span(&length, 1)), std::as_bytes(std::span(header)),
                    std::as_bytes(std::span(input))});
  std::filesystem::resize_file(file, kFileBytes);

  audit_model(ModelConfig(folder));
  const Checkpoint checkpoint(folder);
  read_modules(checkpoint);
  for (const Index layer : StoredBlock::layers_in(checkpoint)) {
    allow_refusal([&] { read_outer_rows(*read_moe_block(checkpoint, layer).router.weights); });
    read_layer(checkpoint, layer);
  }
}

}  // namespace qc::fuzz
