// What the decoders of several layouts share.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "references/formats/layouts/decoder.hpp"

namespace qc {

inline constexpr Index kWordBits = 32;
inline constexpr Index kLargestGroup = Index{1} << 31;

/// What each code stands for, in a table that dequantizes a byte at a time. Of two codes in a byte,
/// the low one comes first.
class CodeLevels {
 public:
  /// `bits` is 4 or 8.
  CodeLevels(Index bits, double (*level_of)(std::uint32_t code));

  /// values[col] = scale * (level - zero), for some columns of a row of codes.
  void dequantize(const std::byte* codes, Range cols, double scale, double zero,
                  double* values) const;

 private:
  bool two_in_a_byte_;
  /// By byte: the levels of its first code and its second.
  alignas(16) std::array<std::array<double, 2>, 256> levels_{};
};

/// Each code stands for itself. The zero points of such codes are whole numbers.
const CodeLevels& integer_levels(Index bits);

struct CodeRows {
  /// A row's codes, side by side. A layout that does not store them so gathers them in `scratch`.
  std::function<const std::byte*(Index row, std::vector<std::byte>& scratch)> read;
  const CodeLevels* levels;
};

/// For a tensor whose first dimension is the rows.
CodeRows codes_in_rows(Tensor codes, const CodeLevels& levels);

/// A number for each block of rows and group of columns.
class GroupTable {
 public:
  GroupTable() = default;
  /// The same number everywhere.
  explicit GroupTable(double constant) : source_(constant) {}
  /// A row-major tensor of any type.
  GroupTable(Tensor table, Index groups) : source_(Stored{std::move(table), groups}) {}
  template <std::invocable<Index, Index> Rule>
  GroupTable(Rule rule) : source_(std::in_place_type<Computed>, std::move(rule)) {}

  double at(Index block, Index group) const;
  void read(Index block, std::span<double> groups) const;

 private:
  struct Stored {
    Tensor table;
    Index groups;
  };
  using Computed = std::function<double(Index block, Index group)>;

  std::variant<double, Stored, Computed> source_;
};

/// How to read weight = scale * (level - zero) from a module's tensors. The parts hold copies
/// of the tensors, so the weights outlive the checkpoint.
struct WeightParts {
  CodeRows codes;
  GroupTable scale;
  /// Only integer codes have one.
  std::optional<GroupTable> zero;
  /// Each column's group. Empty: groups are runs.
  std::vector<Index> group_map;
};

SharedWeights weights_from(const Scheme& scheme, MatrixSize size, WeightParts parts);

/// Code `position` of a run of codes in 32-bit words, low bits first. The run starts at word
/// `first`, its words lie `stride` apart, and a code may straddle two.
std::uint32_t packed_code(const Tensor& words, Index first, Index stride, Index position,
                          Index bits);

/// The module's map from columns to groups. Empty if it has none, or one that was never filled.
std::vector<Index> stored_group_map(const StoredModule& module, std::string_view suffix,
                                    Index groups);

/// A row-major table of powers of two, which are E8M0 in a tensor of any one-byte type.
GroupTable exponent_table(Tensor scales, Index groups);

/// Throws InputError unless the tensor's one value is positive and finite.
double positive_scalar(const StoredModule& module, std::string_view suffix);

/// The same codes, in blocks of the two sizes that a setting lists.
Quantization in_blocks(Quantization codes, const JsonView& sizes);

/// A `group_size` in which -1 means the whole row.
Index group_size_in(const JsonView& setting);

/// The size, if `codes` is a matrix whose elements each hold `per_element` inputs.
std::optional<MatrixSize> size_by_rows(const std::optional<Shape>& codes, Index per_element);

/// The alignment that keeps groups and blocks whole, and these numbers of rows and columns.
MatrixSize whole_groups(const Scheme& scheme, MatrixSize packed = {1, 1});

/// The types of a scale that is stored in a model's float type, or in float32.
std::vector<DType> scale_types();

/// One float, which writers store with no dimension or with one.
TensorSpec scalar_spec(std::string suffix, bool required = true);

/// From a compressed-tensors config group.
std::optional<ActivationQuantization> compressed_tensors_activations(const JsonView& group);

// Each is the Decoder::scheme_in of layouts in several files.
std::optional<Scheme> compressed_tensors_scheme(const JsonView& config, const JsonView& group);
std::optional<Scheme> quark_scheme(const JsonView& config, const JsonView& layer);
std::optional<Scheme> modelopt_scheme(const JsonView& config, const JsonView& entry);
std::optional<Scheme> auto_round_scheme(const JsonView& config, const JsonView& entry);

/// For a layout whose "weight" is the matrix, a code to an element.
Decoder unpacked_decoder(std::string id, std::string method, decltype(Decoder::scheme_in) scheme_in,
                         decltype(Decoder::tensors) tensors, decltype(Decoder::decode) decode);

// Those of each file, listed in decoder.cpp.
std::vector<Decoder> compressed_tensors_decoders();
std::vector<Decoder> gptq_decoders();
std::vector<Decoder> awq_decoders();
std::vector<Decoder> fp8_decoders();
std::vector<Decoder> row_major_decoders();
std::vector<Decoder> bitsandbytes_decoders();
Decoder gpt_oss_decoder();
Decoder modelopt_int4_decoder();

}  // namespace qc
