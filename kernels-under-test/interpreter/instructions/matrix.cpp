// Matrix instructions, D = A·B + C: RDNA's WMMA and CDNA's MFMA. They ignore EXEC.
//
// A lane holds a run of one row of A, or of one column of B, and the next groups of lanes hold the
// next runs. So the operands are first unpacked where they lie, as a row of floats for each value
// of a lane, and the products are summed in float32 in that order. Sums of 8-bit integers are exact
// there.

#include <optional>
#include <span>

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/operands.hpp"
#include "interpreter/instructions/small_floats.hpp"

namespace interpreter {
namespace {

constexpr int kMostValues = 32, kMostResults = 32;
/// The values that share one of gfx950's scales.
constexpr int kScaleBlock = 32;

/// `count` floats for each lane.
template <int kCount>
struct alignas(64) Floats {
  float at[kCount * kMostLanes];

  float* row(i64 value) { return at + value * kMostLanes; }
};

struct Input {
  enum class Kind { kSingle, kTruncatedSingle, kHalf, kBfloat, kInteger, kSmall };

  Kind kind = Kind::kSingle;
  int bits = 32, first_register = 0;
  bool is_signed = true;
  const SmallFloat* small = nullptr;
  /// The signs of each register's values to change.
  u32 flipped = 0;

  template <class Convert>
  void unpack_as(const Wave& wave, int count, Floats<kMostValues>& to, Convert convert) const {
    for (int value = 0; value < count; ++value) {
      const int bit = value * bits, shift = bit % 32;
      const Row& low = wave.v[first_register + bit / 32];
      const Row& high = (&low)[shift + bits > 32 ? 1 : 0];
      for_all(wave.lanes, [=, &low, &high, row = to.row(value), flip = flipped](int lane) {
        row[lane] = convert((low[lane] ^ flip) >> shift, high[lane] << 1 << (31 - shift));
      });
    }
  }

  void unpack(const Wave& wave, int count, Floats<kMostValues>& to) const {
    const auto as = [&](auto convert) {
      unpack_as(wave, count, to, [convert](u32 low, u32 /*high*/) { return convert(low); });
    };
    if (kind == Kind::kHalf && flipped == 0) {
      for (int value = 0; value < count; value += 2)
        widen_halves(wave.v[first_register + value / 2], wave.lanes, to.row(value),
                     to.row(value + 1));
      return;
    }
    switch (kind) {
      case Kind::kSingle: return as([](u32 x) { return as_float(x); });
      case Kind::kTruncatedSingle: return as([](u32 x) { return as_float(x & ~0x1fffU); });
      case Kind::kHalf: return as([](u32 x) { return from_half(x); });
      case Kind::kBfloat: return as([](u32 x) { return from_bfloat(x); });
      case Kind::kInteger:
        return as([mask = (1 << bits) - 1, sign = is_signed << (bits - 1)](i32 x) -> float {
          return ((x & mask) ^ sign) - sign;
        });
      case Kind::kSmall:
        return unpack_as(wave, count, to,
                         [format = small, mask = (1U << bits) - 1](u32 low, u32 high) {
                           return format->decode((low | high) & mask);
                         });
    }
  }
};

/// Places in the unpacked A and B: of one term of the sums, or of the first term of a row of D.
struct Places {
  int a, b;
};
struct ResultRow {
  Places start;
  /// Where its first column is, among the results.
  int result;
};

/// Sums the terms of four rows.
template <int kColumns>
void multiply(const float* a, const float* b, std::span<const Places> terms, const ResultRow* rows,
              int first_column, float* results) {
  float sums[4][kColumns] = {};
  const float* const starts[] = {a + rows[0].start.a, a + rows[1].start.a, a + rows[2].start.a,
                                 a + rows[3].start.a};
  b += rows[0].start.b + first_column;
  for (const Places& term : terms) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const float factor = starts[i][term.a], *const columns = b + term.b;
      for (int j = 0; j < kColumns; ++j) sums[i][j] = std::fma(factor, columns[j], sums[i][j]);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    float* const row = results + rows[i].result + first_column;
    for (int j = 0; j < kColumns; ++j) row[j] = sums[i][j];
  }
}

struct Scale {
  Source source;
  int shift;
};

struct MatrixInstruction {
  /// D is `size` by `size`, in each block.
  int size = 0, blocks = 1, depth = 0;
  /// For each lane: of A and of B, and of D.
  int values = 0, results = 0;
  Input a, b;
  std::vector<Places> terms;
  /// Each four in a row share their place in B.
  std::vector<ResultRow> rows;
  int b_lane_pattern = 0;
  std::optional<std::array<Scale, 2>> scales;

  /// Of C and D.
  Type type;
  bool clamp = false;
  /// Two 16-bit results share a register, or each has the half of one at `shift`.
  bool paired = false;
  int shift = 0;
  std::vector<Source> addends;
  int destination = 0;

  void operator()(Wave& wave) const {
    Floats<kMostValues> left, right;
    Floats<kMostResults> sums;
    a.unpack(wave, values, left);
    b.unpack(wave, values, right);
    if (b_lane_pattern != 0) rearrange(right);
    if (scales) {
      sum_scaled(wave, left.at, right.at, sums.at);
    } else {
      sum(left.at, right.at, terms, sums.at);
    }
    Row totals[kMostResults];
    for (int i = 0; i < results; ++i) add(wave, addends[i], sums.row(i), totals[i]);
    for (int i = 0; i < results; ++i) {
      Row& to = wave.v[destination + (paired ? i / 2 : i)];
      const int at = paired ? i % 2 * 16 : shift;
      const u32 bits = type.bits == 16 ? 0xffffU << at : ~0U;
      for_all(wave.lanes, [=, &to, &from = totals[i]](int lane) {
        to[lane] = (to[lane] & ~bits) | from[lane] << at;
      });
    }
  }

  void sum(const float* left, const float* right, std::span<const Places> some, float* sums) const {
    for (std::size_t row = 0; row < rows.size(); row += 4) {
      if (size == 4) multiply<4>(left, right, some, &rows[row], 0, sums);
      for (int column = 0; column + 16 <= size; column += 16)
        multiply<16>(left, right, some, &rows[row], column, sums);
    }
  }

  /// The lane that would hold a row's nth run of values has the scale of its nth block.
  void sum_scaled(Wave& wave, const float* left, const float* right, float* sums) const {
    std::fill_n(sums, results * kMostLanes, 0);
    double factors[2][kMostLanes];
    for (int side = 0; side < 2; ++side) {
      Row buffer[2];
      const Row& words = *(*scales)[side].source.read(wave, buffer);
      for (int lane = 0; lane < kMostLanes; ++lane) {
        const int exponent = bits_of(words[lane], (*scales)[side].shift, 8);
        factors[side][lane] = exponent == 255 ? NAN : power_of_two(exponent - 127);
      }
    }
    for (int first = 0, lane = 0; first < depth; first += kScaleBlock, lane += size) {
      Floats<kMostResults> part;
      sum(left, right, std::span(terms).subspan(first, kScaleBlock), part.at);
      for (const auto& [start, result] : rows) {
        for (int j = 0; j < size; ++j)
          sums[result + j] +=
              part.at[result + j] * factors[0][lane + start.a] * factors[1][lane + j];
      }
    }
  }

  /// MFMA's blgp: B comes from one half of the wave, from the next quarter, or from one quarter.
  void rearrange(Floats<kMostValues>& right) const {
    const int pattern = b_lane_pattern;
    for (int value = 0; value < values; ++value) {
      float before[kMostLanes];
      std::copy_n(right.row(value), kMostLanes, before);
      for (int lane = 0; lane < kMostLanes; ++lane) {
        right.row(value)[lane] = before[pattern <= 2   ? lane % 32 + 32 * (pattern - 1)
                                        : pattern == 3 ? (lane + 16) % 64
                                                       : lane % 16 + 16 * (pattern - 4)];
      }
    }
  }

  void add(Wave& wave, const Source& addend, const float* sums, Row& totals) const {
    Row buffer[2];
    const Row& c =
        *(addend.is_plain() ? addend.read_plain(wave, buffer) : addend.read(wave, buffer));
    const auto each = [&](auto total) {
      for_all(wave.lanes,
              [=, &totals, &c](int lane) { totals[lane] = total(sums[lane], c[lane]); });
    };
    if (type.kind == Type::kHalfBits) {
      each([](float sum, u32 x) { return to_half(sum + from_half(x)); });
    } else if (type.kind == Type::kBfloatBits) {
      each([](float sum, u32 x) { return to_bfloat(sum + from_bfloat(x)); });
    } else if (type.kind == Type::kFloat) {
      each([](float sum, u32 x) { return as_bits(sum + as_float(x)); });
    } else if (clamp) {
      each([](float sum, i32 x) { return saturated<i32>(static_cast<i64>(sum) + x); });
    } else {
      each([](float sum, u32 x) { return static_cast<i32>(sum) + x; });
    }
  }
};

std::optional<Input> input_named(std::string_view name, bool fnuz) {
  using Kind = Input::Kind;
  if (const SmallFloat* small = SmallFloat::named(name, fnuz))
    return Input{.kind = Kind::kSmall, .bits = small->bits(), .small = small};
  if (name == "f32") return Input{Kind::kSingle, 32};
  if (name == "xf32") return Input{Kind::kTruncatedSingle, 32};
  if (name == "f16") return Input{Kind::kHalf, 16};
  if (name == "bf16") return Input{Kind::kBfloat, 16};
  if (name == "i8" || name == "iu8") return Input{Kind::kInteger, 8};
  if (name == "iu4") return Input{Kind::kInteger, 4};
  return std::nullopt;
}

/// Reads a name such as v_mfma_f32_16x16x4_4b_f16, or v_wmma_f32_16x16x16_fp8_bf8.
bool read_name(Instruction& instruction, MatrixInstruction& matrix) {
  std::vector<std::string> words = split(instruction.mnemonic, '_');
  std::erase(words, "scale");
  if (words.size() < 5 || (words[1] != "mfma" && words[1] != "wmma")) return false;
  matrix.size = std::stoi(words[3]);
  matrix.depth = std::stoi(words[3].substr(words[3].rfind('x') + 1));
  const bool blocked = words[4].ends_with('b');
  if (blocked) matrix.blocks = std::stoi(words[4]);
  std::string a = words[blocked ? 5 : 4], b = words.back();
  if (a == "f8f6f4") {
    constexpr const char* kFormats[8] = {"fp8", "bf8", "fp6", "bf6", "fp4", "", "", ""};
    a = kFormats[instruction.take_number("cbsz") & 7];
    b = kFormats[instruction.take_number("blgp") & 7];
  }
  const bool fnuz = instruction.target.architecture->fnuz;
  const std::optional<Input> first = input_named(a, fnuz), second = input_named(b, fnuz);
  if (!first || !second) return false;
  matrix.a = *first;
  matrix.b = *second;
  matrix.type = words[2] == "f16"    ? type_of<HalfBits>()
                : words[2] == "bf16" ? type_of<BfloatBits>()
                : words[2] == "f32"  ? type_of<float>()
                                     : type_of<i32>();
  return true;
}

void lay_out_terms(MatrixInstruction& matrix, int groups) {
  matrix.values = matrix.depth / groups;
  const auto place = [&](const Input& input, int k) {
    // Where 8-bit values are 32 to a lane, they are two runs of 16.
    const int run = matrix.values == 32 && input.bits == 8 ? 16 : matrix.values;
    const int group = k / run % groups, value = k / (run * groups) * run + k % run;
    return value * kMostLanes + group * matrix.size * matrix.blocks;
  };
  for (int k = 0; k < matrix.depth; ++k)
    matrix.terms.push_back({place(matrix.a, k), place(matrix.b, k)});
}

void lay_out_mfma(Instruction& instruction, MatrixInstruction& matrix) {
  const int size = matrix.size;
  lay_out_terms(matrix, kMostLanes / (size * matrix.blocks));
  // One block of A may serve a group of them.
  const int group = 1 << instruction.take_number("cbsz");
  const int serving = instruction.take_number("abid") % group;
  if (group > matrix.blocks) unsupported("this cbsz of " + instruction.mnemonic);
  matrix.b_lane_pattern = instruction.take_number("blgp");
  for (int block = 0; block < matrix.blocks; ++block) {
    for (int i = 0; i < size; ++i) {
      // Rows go in fours: down four registers, across the wave, and then on to the next registers.
      const int across = (block * size + i) / 4 * size;
      const int result = (across / kMostLanes * 4 + i % 4) * kMostLanes + across % kMostLanes;
      matrix.rows.push_back({{(block / group * group + serving) * size + i, block * size}, result});
    }
  }
  if (!contains(instruction.mnemonic, "_scale_")) return;
  const u32 low = instruction.take_list("op_sel"), high = instruction.take_list("op_sel_hi", 3);
  const auto scale = [&](int side) {
    Operand operand = instruction.operand(4 + side);
    // A float constant gives its exponent.
    const int byte = bits_of(low, side, 1) + 2 * bits_of(high, side, 1);
    return Scale{{operand, {}}, operand.kind == Operand::kReal ? 23 : 8 * byte};
  };
  matrix.scales = {scale(0), scale(1)};
}

void lay_out_wmma(Instruction& instruction, MatrixInstruction& matrix) {
  if (instruction.target.lanes != 32) unsupported("WMMA in waves of 64 lanes");
  const bool gfx11 = instruction.target.architecture->generation == 11;
  lay_out_terms(matrix, gfx11 ? 1 : 2);
  for (int half = 0; half < 2; ++half) {
    for (int i = 0; i < 8; ++i) {
      // On gfx11 each half of the wave has a copy of A and B, and computes every other row.
      const Places start =
          gfx11 ? Places{16 * half + 2 * i + half, 16 * half} : Places{8 * half + i, 0};
      matrix.rows.push_back({start, i * kMostLanes + 16 * half});
    }
  }
  matrix.paired = matrix.type.bits == 16 && !gfx11;
  if (gfx11) matrix.shift = 16 * bits_of(instruction.take_list("op_sel"), 2, 1);
  if (matrix.type.kind == Type::kSigned) matrix.clamp = instruction.take("clamp");

  // For integers, neg_lo says which operands are signed. For C, neg_hi is abs.
  const u32 low = instruction.take_list("neg_lo"), high = instruction.take_list("neg_hi");
  for (int side = 0; Input* input : {&matrix.a, &matrix.b}) {
    input->is_signed = has_lane(low, side);
    if (input->bits == 16)
      input->flipped = bits_of(low, side, 1) << 15 | bits_of(high, side, 1) << 31;
    ++side;
  }
  instruction.operand(3);
  instruction.operands[3].negate = has_lane(low, 2);
  instruction.operands[3].absolute = has_lane(high, 2);
}

}  // namespace

Action decode_matrix(Instruction& instruction) {
  MatrixInstruction matrix;
  if (!read_name(instruction, matrix)) return {};
  (instruction.target.architecture->is_cdna() ? lay_out_mfma : lay_out_wmma)(instruction, matrix);
  matrix.results = matrix.size * matrix.size * matrix.blocks / instruction.target.lanes;
  matrix.destination = instruction.vector(0);
  matrix.a.first_register = instruction.vector(1);
  matrix.b.first_register = instruction.vector(2);
  for (int i = 0; i < matrix.results; ++i) {
    Operand addend = instruction.operand(3);
    if (addend.kind == Operand::kVector) {
      addend.index += matrix.paired ? i / 2 : i;
      addend.high = matrix.paired ? i % 2 != 0 : matrix.shift != 0;
    }
    // A float32 is read as bits, since no mode flushes it.
    matrix.addends.emplace_back(addend, matrix.type.bits == 32 ? Type() : matrix.type);
  }
  return matrix;
}

}  // namespace interpreter
