// Reads each layout into the one form of LoadedWeights.

#include <algorithm>
#include <array>

#include <quantcheck/mutation.hpp>

#include "builtin/loader/json.hpp"
#include "builtin/loader/weights.hpp"
#include "builtin/support/errors.hpp"
#include "builtin/support/fp8.hpp"

namespace builtin {
namespace {

using std::int64_t;

/// A module's tensors, by the end of their names.
class Source {
 public:
  /// `prefix` ends in a dot or is empty, unless it names a projection that is stacked over experts.
  Source(TensorStore& tensors, std::string prefix, std::optional<int> expert)
      : tensors_(tensors), prefix_(std::move(prefix)), expert_(expert) {}

  bool has(const std::string& suffix) const { return tensors_.has(name(suffix)); }
  HostTensor read(const std::string& suffix) const { return tensors_.read(name(suffix), expert_); }
  HostTensor matrix(const std::string& suffix, qc_dtype dtype) const {
    HostTensor tensor = read(suffix);
    ensure(tensor.dtype == dtype && tensor.shape.size() == 2, "{} has its scheme's type and rank",
           name(suffix));
    return tensor;
  }
  HostTensor scalar(const std::string& suffix) const {
    HostTensor tensor = read(suffix);
    refuse_unless(element_count(tensor.shape) == 1, "{} is not one number", name(suffix));
    return tensor;
  }
  HostTensor shaped(const std::string& suffix, const Shape& shape) const {
    HostTensor tensor = read(suffix);
    ensure(tensor.shape == shape, "{} is {}, but its scheme needs {}", name(suffix),
           to_string(tensor.shape), to_string(shape));
    return tensor;
  }

 private:
  std::string name(const std::string& suffix) const {
    if (QC_MUTANT("nvfp4-up-uses-gate-global-scale") && suffix == "weight_scale_2" &&
        prefix_.ends_with(".up_proj."))
      return prefix_.substr(0, prefix_.rfind("up_proj.")) + "gate_proj." + suffix;
    if (prefix_.empty() || prefix_.ends_with('.')) return prefix_ + suffix;
    return prefix_ + (suffix.starts_with("weight") ? suffix.substr(6) : "_" + suffix);
  }

  TensorStore& tensors_;
  std::string prefix_;
  std::optional<int> expert_;
};

int64_t groups_of(const Scheme& scheme, int64_t size_k) {
  if (scheme.group_size == 0) return 1;
  if (QC_MUTANT("group-count-floor-vs-ceil")) return size_k / scheme.group_size;
  return blocks_for<int64_t>(size_k, scheme.group_size);
}

/// Code `index` of a row of words, which are read as one run of bits.
std::uint32_t code_at(const HostTensor& words, int64_t row, int64_t index, int bits) {
  const auto run = words.as<std::uint32_t>().subspan(row * words.shape[1], words.shape[1]);
  const int64_t bit = index * bits;
  const std::uint64_t next = bit / 32 + 1 < std::ssize(run) ? run[bit / 32 + 1] : 0;
  return ((next << 32 | run[bit / 32]) >> (bit % 32)) & ((1U << bits) - 1);
}

/// Codes of 4 or 8 bits, low bits first.
template <class Code>
HostTensor pack(int bits, int64_t rows, int64_t cols, const Code& code) {
  const int per_word = 32 / bits;
  refuse_unless(cols % per_word == 0, "{} codes do not fill whole words", cols);
  HostTensor words(QC_INT32, {rows, cols / per_word});
  std::uint32_t* word = words.as<std::uint32_t>().data();
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t first = 0; first < cols; first += per_word, ++word) {
      for (int slot = 0; slot < per_word; ++slot)
        *word |= static_cast<std::uint32_t>(code(row, first + slot)) << (slot * bits);
    }
  }
  return words;
}

/// Rows of bytes as rows of words.
HostTensor as_words(HostTensor bytes) {
  const int64_t row_bytes =
      element_count({bytes.shape.begin() + 1, bytes.shape.end()}) * element_bytes(bytes.dtype);
  refuse_unless(row_bytes % 4 == 0, "rows of {} bytes do not fill whole words", row_bytes);
  bytes.dtype = QC_INT32;
  bytes.shape = {bytes.shape[0], row_bytes / 4};
  return bytes;
}

/// Element `index` of a tensor of scales. Bytes are E8M0.
float scale_at(const HostTensor& scales, int64_t index) {
  switch (scales.dtype) {
    case QC_FLOAT32: return scales.as<float>()[index];
    case QC_FLOAT16:
    case QC_BFLOAT16: return widen(scales.dtype, scales.as<std::uint16_t>()[index]);
    case QC_FLOAT8_E4M3FN: return fp8_to_float(Fp8Type::kE4m3fn, scales.as<std::uint8_t>()[index]);
    default:
      if (QC_MUTANT("e8m0-byte-copied-as-number")) return scales.as<std::uint8_t>()[index];
      return e8m0_to_float(scales.as<std::uint8_t>()[index]);
  }
}

/// How a scheme's scales, or zero points, cover a matrix.
class Blocks {
 public:
  /// Throws unless `stored` has one element for each block.
  Blocks(const Scheme& scheme, int64_t size_n, int64_t size_k, const HostTensor& stored)
      : size_n_(size_n),
        groups_(groups_of(scheme, size_k)),
        height_(scheme.block_rows == 0 ? size_n : scheme.block_rows) {
    ensure(element_count(stored.shape) == blocks_for(size_n, height_) * groups_,
           "scales of {} fit N={} and K={}", to_string(stored.shape), size_n, size_k);
    if (QC_MUTANT("block-height-derived-from-shapes"))
      height_ = blocks_for(size_n, blocks_for(size_n, height_));
  }

  int64_t groups() const { return groups_; }
  /// Outputs that only pad the matrix take the last one's.
  int64_t index(int64_t output, int64_t group) const {
    return std::min(output, size_n_ - 1) / height_ * groups_ + group;
  }
  /// float32 [rows, G]
  HostTensor scales(int64_t rows, const HostTensor& stored, float factor) const {
    HostTensor result(QC_FLOAT32, {rows, groups_});
    for (int64_t i = 0; float& scale : result.as<float>()) {
      scale = factor * scale_at(stored, index(i / groups_, i % groups_));
      ++i;
    }
    return result;
  }

 private:
  int64_t size_n_;
  int64_t groups_;
  int64_t height_;
};

/// For codes with no stored zero point: a float32 scale for each output and group.
LoadedWeights with_scales(const Scheme& scheme, HostTensor code_bytes, const HostTensor& stored,
                          float factor = 1) {
  LoadedWeights weights{scheme, as_words(std::move(code_bytes))};
  const int64_t size_n = weights.size_n();
  weights.scales = Blocks(scheme, size_n, weights.size_k(), stored).scales(size_n, stored, factor);
  return weights;
}

/// compressed-tensors leaves -1 in a map that it never filled.
HostTensor group_map(const Source& source, const std::string& suffix, int64_t size_k) {
  HostTensor map = source.shaped(suffix, {size_k});
  if (std::ranges::count(map.as<std::int32_t>(), -1) != 0) return {};
  map.shape = {1, size_k};
  return map;
}

LoadedWeights read_pack_quantized(const Source& source, const Scheme& scheme) {
  LoadedWeights weights{scheme, source.matrix("weight_packed", QC_INT32)};
  const int per_word = 32 / scheme.bits;
  const int64_t size_k = weights.size_k();
  if (const HostTensor size = source.read("weight_shape"); size.dtype == QC_INT64) {
    refuse_unless(size.as<int64_t>().back() % per_word == 0, "K={} does not fill whole words",
                  size.as<int64_t>().back());
  }
  const int64_t groups = groups_of(scheme, size_k);
  weights.scales = source.shaped("weight_scale", {weights.size_n(), groups});
  if (!scheme.symmetric) {
    weights.zeros = source.shaped("weight_zero_point",
                                  {blocks_for<int64_t>(weights.size_n(), per_word), groups});
  }
  if (scheme.act_order) weights.group_map = group_map(source, "weight_g_idx", size_k);
  return weights;
}

LoadedWeights read_gptq(const Source& source, const Scheme& scheme) {
  const int bits = scheme.bits;
  HostTensor codes = transposed(source.matrix("qweight", QC_INT32));
  const int64_t size_n = codes.shape[0];
  const int64_t size_k = codes.shape[1] * 32 / bits;
  const int64_t groups = groups_of(scheme, size_k);
  HostTensor zeros = source.shaped("qzeros", {groups, blocks_for<int64_t>(size_n * bits, 32)});

  const bool less_one = scheme.layout == Layout::kGptqV1;
  if (less_one && bits != 3) {
    // By whole words, as the writer subtracted: a zero point of 0 borrowed from its neighbour.
    for (std::uint32_t& word : zeros.as<std::uint32_t>()) word += ~0U / ((1U << bits) - 1);
  }
  if (bits < 4) {
    codes =
        pack(4, size_n, size_k, [&](int64_t n, int64_t k) { return code_at(codes, n, k, bits); });
    zeros = pack(4, groups, size_n, [&](int64_t group, int64_t n) {
      return (code_at(zeros, group, n, bits) + (less_one && bits == 3 ? 1 : 0)) % 8;
    });
  }
  // Processing transposes them back.
  QC_UNLESS_BUG("qzeros-always-transposed") zeros = transposed(zeros);
  return {scheme, std::move(codes), transposed(source.shaped("scales", {groups, size_n})),
          std::move(zeros), scheme.act_order ? group_map(source, "g_idx", size_k) : HostTensor()};
}

/// A word holds eight outputs, as in AWQ.
LoadedWeights read_packed_outputs(const Source& source, const Scheme& scheme) {
  const bool awq = scheme.layout == Layout::kAwq;
  const std::uint32_t sign = !awq && scheme.symmetric ? 8 : 0;
  const auto unshuffled = [&](const HostTensor& words, int64_t row, int64_t n) {
    constexpr std::array kSlotOfOutput{0, 4, 1, 5, 2, 6, 3, 7};
    if (scheme.layout != Layout::kQuarkInt4Ordered) n = n / 8 * 8 + kSlotOfOutput[n % 8];
    return code_at(words, row, n, 4) ^ sign;
  };
  const HostTensor codes = source.matrix(awq ? "qweight" : "weight", QC_INT32);
  const int64_t size_k = codes.shape[0];
  const int64_t size_n = codes.shape[1] * 8;
  const int64_t groups = groups_of(scheme, size_k);
  LoadedWeights weights{
      scheme,
      pack(4, size_n, size_k, [&](int64_t n, int64_t k) { return unshuffled(codes, k, n); }),
      transposed(source.shaped(awq ? "scales" : "weight_scale", {groups, size_n}))};
  if (sign != 0) return weights;

  const HostTensor zeros =
      source.shaped(awq ? "qzeros" : "weight_zero_point", {groups, size_n / 8});
  weights.zeros = transposed(pack(4, groups, size_n, [&](int64_t group, int64_t n) {
    if (QC_MUTANT("marlin-zero-point-interleave-omitted")) return code_at(zeros, group, n, 4);
    return unshuffled(zeros, group, n);
  }));
  return weights;
}

/// The factor of all of an NVFP4 matrix's scales.
float global_scale(const Source& source) {
  if (source.has("weight_global_scale"))
    return 1 / scale_at(source.scalar("weight_global_scale"), 0);
  if (QC_MUTANT("missing-global-scale-accepted") && !source.has("weight_scale_2")) return 0;
  const float scale = scale_at(source.scalar("weight_scale_2"), 0);
  return QC_MUTANT("nvfp4-global-scale-direction") ? 1 / scale : scale;
}

HostTensor codes_in_rows(const Source& source, const Scheme& scheme) {
  if (scheme.bits == 8)
    return source.matrix("weight", scheme.type == CodeType::kSigned ? QC_INT8 : QC_FLOAT8_E4M3FN);
  HostTensor bytes =
      source.matrix(source.has("weight_packed") ? "weight_packed" : "weight", QC_UINT8);
  if (scheme.bits == 4) return bytes;
  const HostTensor words = as_words(std::move(bytes));
  return pack(8, words.shape[0], words.shape[1] * 32 / scheme.bits,
              [&](int64_t n, int64_t k) { return code_at(words, n, k, scheme.bits); });
}

/// The kernels' zero points have no sign, so 128 is added to them and to the codes.
void add_signed_zero_points(const HostTensor& zeros, LoadedWeights& weights) {
  const Blocks blocks(*weights.scheme, weights.size_n(), weights.size_k(), zeros);
  weights.scheme->type = CodeType::kUnsigned;
  for (std::uint32_t& word : weights.codes.as<std::uint32_t>()) word ^= 0x80808080U;
  weights.zeros =
      transposed(pack(8, blocks.groups(), weights.size_n(), [&](int64_t group, int64_t n) {
        return zeros.as<std::int8_t>()[blocks.index(n, group)] + 128;
      }));
}

/// Signed 4-bit codes, of which `code` gives the low bits, count from 8 once they are loaded.
template <class Code>
LoadedWeights from_signed_nibbles(const Source& source, Scheme scheme, int64_t size_n,
                                  int64_t size_k, const Code& code) {
  scheme.type = CodeType::kUnsigned;
  HostTensor scales = source.shaped("weight_scale", {size_n, groups_of(scheme, size_k)});
  return {std::move(scheme),
          pack(4, size_n, size_k, [&](int64_t n, int64_t k) { return (code(n, k) & 0xF) ^ 8; }),
          std::move(scales)};
}

LoadedWeights read_output_pairs(const Source& source, const Scheme& scheme) {
  const HostTensor pairs = source.matrix("weight", QC_UINT8);
  const int64_t size_k = pairs.shape[1];
  return from_signed_nibbles(source, scheme, 2 * pairs.shape[0], size_k, [&](int64_t n, int64_t k) {
    return pairs.as<std::uint8_t>()[n / 2 * size_k + k] >> (n % 2 * 4);
  });
}

LoadedWeights read_rows(const Source& source, const Scheme& scheme) {
  if (scheme.type == CodeType::kSigned && scheme.bits == 4) {
    const HostTensor bytes = source.matrix("weight", QC_INT8);
    const int64_t size_k = bytes.shape[1];
    return from_signed_nibbles(source, scheme, bytes.shape[0], size_k, [&](int64_t n, int64_t k) {
      return bytes.as<std::uint8_t>()[n * size_k + k];
    });
  }
  LoadedWeights weights =
      with_scales(scheme, codes_in_rows(source, scheme),
                  source.read(source.has("weight_scale_inv") ? "weight_scale_inv" : "weight_scale"),
                  scheme.is_nvfp4() ? global_scale(source) : 1);
  if (scheme.inverse_scales) {
    for (float& scale : weights.scales.as<float>()) scale = 1 / scale;
  }
  if (!scheme.symmetric) add_signed_zero_points(source.read("weight_zero_point"), weights);
  return weights;
}

/// bitsandbytes' scales, which may themselves be codes.
HostTensor absmax_of(const Source& source, const Json& state, int64_t count) {
  HostTensor stored = source.shaped("weight.absmax", {count});
  if (stored.dtype != QC_UINT8) return stored;
  const int64_t run = state.at("nested_blocksize");
  const float offset = state.at("nested_offset");
  const HostTensor levels = source.shaped("weight.nested_quant_map", {256});
  const HostTensor second = source.shaped("weight.nested_absmax", {blocks_for(count, run)});
  HostTensor scales(QC_FLOAT32, {count});
  for (int64_t i = 0; const std::uint8_t code : stored.as<std::uint8_t>()) {
    float scale = scale_at(levels, code) * scale_at(second, i / run) + offset;
    if (QC_MUTANT("nested-absmax-not-dequantized")) scale = code;
    scales.as<float>()[i++] = scale;
  }
  return scales;
}

LoadedWeights read_bitsandbytes(const Source& source, Scheme scheme) {
  const HostTensor text = source.read("weight.quant_state.bitsandbytes__nf4");
  const Json state = Json::parse(text.as<char>().begin(), text.as<char>().end());
  const int64_t size_n = state.at("shape").at(0);
  const int64_t size_k = state.at("shape").at(1);
  scheme.group_size = state.at("blocksize");
  refuse_unless(scheme.group_size > 0 && size_k % scheme.group_size == 0,
                "blocks of {} run from one row of {} into the next", scheme.group_size, size_k);
  HostTensor codes = source.shaped("weight", {size_n * size_k / 2, 1});
  codes.shape = {size_n, size_k / 2};
  for (std::byte& pair : codes.bytes) pair = pair << 4 | pair >> 4;
  LoadedWeights weights = with_scales(
      scheme, std::move(codes), absmax_of(source, state, size_n * size_k / scheme.group_size));
  weights.levels = source.shaped("weight.quant_map", {16});
  return weights;
}

LoadedWeights read_unpacked(const Source& source, const Scheme& scheme) {
  const HostTensor codes = source.read("codes");
  const int64_t size_n = codes.shape.at(0);
  const int64_t size_k = codes.shape.at(1);
  const int64_t rows = padded_size(size_n);
  const int bits = scheme.loaded_bits();
  const HostTensor scales = source.read("scales");
  const Blocks blocks(scheme, size_n, size_k, scales);

  LoadedWeights weights{scheme};
  weights.codes = pack(bits, rows, padded_size(size_k), [&](int64_t n, int64_t k) {
    return n < size_n && k < size_k ? codes.bytes[n * size_k + k] : std::byte();
  });
  weights.scales = blocks.scales(
      rows, scales, source.has("global_scale") ? scale_at(source.read("global_scale"), 0) : 1);
  std::ranges::fill(weights.scales.as<float>().subspan(size_n * blocks.groups()), 0);
  if (scheme.has_zero_points()) {
    const HostTensor zeros = source.shaped("zero_points", scales.shape);
    weights.zeros = transposed(pack(bits, blocks.groups(), rows, [&](int64_t group, int64_t n) {
      return zeros.bytes[blocks.index(n, group)];
    }));
  }
  if (scheme.act_order) {
    weights.group_map = HostTensor(QC_INT32, {1, padded_size(size_k)});
    std::ranges::copy(source.shaped("group_map", {size_k}).bytes, weights.group_map.bytes.begin());
  }
  if (scheme.type == CodeType::kNf4) weights.levels = source.shaped("levels", {16});
  return weights;
}

InputScale read_input_scale(const Source& source) {
  if (source.has("input_global_scale"))
    return {1 / scale_at(source.scalar("input_global_scale"), 0)};
  const char* name = source.has("input_scale_2") ? "input_scale_2" : "input_scale";
  if (!source.has(name)) return {};
  InputScale stored{scale_at(source.scalar(name), 0)};
  stored.has_zero_point = source.has("input_zero_point");
  if (stored.has_zero_point) {
    const HostTensor zero = source.scalar("input_zero_point");
    stored.zero_point =
        zero.dtype == QC_INT32 ? zero.as<std::int32_t>()[0] : zero.as<std::int8_t>()[0];
  }
  return stored;
}

LoadedWeights read_float(const Source& source) {
  HostTensor weight = source.read("weight");
  const qc_dtype type = weight.dtype;
  ensure(
      weight.shape.size() == 2 && (type == QC_FLOAT32 || type == QC_FLOAT16 || type == QC_BFLOAT16),
      "a module that is not quantized has a float weight, not one of {}-bit codes {}",
      8 * element_bytes(type), to_string(weight.shape));
  return {std::nullopt, std::move(weight)};
}

LoadedWeights read_quantized(const Source& source, const Scheme& scheme) {
  switch (scheme.layout) {
    case Layout::kPackQuantized: return read_pack_quantized(source, scheme);
    case Layout::kGptqV1:
    case Layout::kGptqV2: return read_gptq(source, scheme);
    case Layout::kAwq:
    case Layout::kQuarkInt4:
    case Layout::kQuarkInt4Ordered: return read_packed_outputs(source, scheme);
    case Layout::kOutputPairs: return read_output_pairs(source, scheme);
    case Layout::kRows: return read_rows(source, scheme);
    case Layout::kBitsAndBytes: return read_bitsandbytes(source, scheme);
    case Layout::kGptOssMxfp4:
      return with_scales(scheme, source.read("blocks"), source.read("scales"));
    case Layout::kUnpacked: return read_unpacked(source, scheme);
  }
  throw std::logic_error("unknown layout");
}

LoadedWeights read(const Source& source, const std::optional<Scheme>& scheme) {
  if (!scheme) return read_float(source);
  LoadedWeights weights = read_quantized(source, *scheme);
  weights.input_scale = read_input_scale(source);
  return weights;
}

}  // namespace

LoadedWeights read_module(TensorStore& tensors, const std::string& module,
                          const std::optional<Scheme>& scheme, std::optional<int> expert) {
  return read({tensors, module.empty() ? "" : module + ".", expert}, scheme);
}

InputScale read_input_scale(TensorStore& tensors, const std::string& module) {
  return read_input_scale({tensors, module + ".", std::nullopt});
}

LoadedWeights read_stacked(Checkpoint& checkpoint, const std::string& projection, int expert,
                           const std::optional<Scheme>& scheme) {
  return read({checkpoint, projection, expert}, scheme);
}

}  // namespace builtin
