#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "references/base/files.hpp"
#include "references/formats/layouts/tensor_uses.hpp"
#include "references/formats/weight_files.hpp"
#include "suites/tools/audit/values/tally.hpp"
#include "suites/tools/audit/values/value_checks.hpp"

namespace qc::audit {

/// A tensor of a safetensors file. It has been tallied, and can be read again.
struct TensorData : TalliedTensor {
  /// Calls `visit` with each piece of some of the tensor's bytes, in order.
  template <class Visit>
  void read(Range part, const Visit& visit, Index piece_bytes = kPieceBytes) const {
    for (Index first = part.first; first < part.end(); first += piece_bytes) {
      const std::string piece =
          file->read({bytes.first + first, std::min(piece_bytes, part.end() - first)});
      visit(std::as_bytes(std::span(piece)));
    }
  }
  /// The same, with each value of an int32 tensor.
  template <class Visit>
  void read_int32(Range part, const Visit& visit) const {
    read(part, [&](std::span<const std::byte> piece) {
      for (std::int32_t value = 0; !piece.empty(); piece = piece.subspan(sizeof value)) {
        std::memcpy(&value, piece.data(), sizeof value);
        visit(value);
      }
    });
  }
  /// The bytes of one expert, or all if it is not stacked.
  Range bytes_of(Index expert) const {
    const Index each = bytes.count / std::ssize(tallies);
    return {expert * each, each};
  }
  /// Without the dimension of the experts.
  Shape shape_of_one() const { return {shape.begin() + (stacked ? 1 : 0), shape.end()}; }

  /// As it is meant: E8M0 for powers of two that are stored as bytes.
  DType dtype = DType::kU8;
  TensorUse use = TensorUse::kOther;
  std::shared_ptr<const InputFile> file;
  /// Where it lies in the file.
  Range bytes;
};

struct ModuleData {
  /// The first with that use. Null if there is none.
  const TensorData* find(TensorUse use) const;
  /// Its weights, float or packed. Null if it has none.
  const TensorData* weights() const { return weights_at ? &tensors[*weights_at] : nullptr; }

  const Module& module;
  /// The number of experts that its tensors stack, or 0.
  Index experts = 0;
  /// Null unless it is packed, and its tensors are those of a scheme that the config gives it.
  const Scheme* scheme = nullptr;
  /// The size of one expert, if it has a scheme whose headers tell that.
  std::optional<MatrixSize> size;
  /// The tensors that hold any values, and could be read.
  std::vector<TensorData> tensors;
  std::optional<std::size_t> weights_at;
};

/// Null if the tensor is of an unknown type, or the index does not place it.
const std::filesystem::path* readable_file_of(const Module& module, const StoredTensor& tensor,
                                              const WeightFiles& files);

/// Reads modules for one thread, and keeps its last file open.
class ModuleReader {
 public:
  ModuleReader(const Model& model, const WeightFiles& files, ReadProgress& progress)
      : model_(model), files_(files), progress_(progress) {}

  ModuleData read(const Module& module);

 private:
  void tally(TensorData& tensor);

  const Model& model_;
  const WeightFiles& files_;
  ReadProgress& progress_;
  const std::filesystem::path* open_path_ = nullptr;
  std::shared_ptr<const InputFile> open_file_;
};

}  // namespace qc::audit
