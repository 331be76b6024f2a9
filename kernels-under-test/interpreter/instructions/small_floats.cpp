// Conversions to and from floats of 8, 6 and 4 bits, with gfx950's scaled ones.

#include "interpreter/instructions/small_floats.hpp"

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/operands.hpp"

namespace interpreter {

SmallFloat::SmallFloat(int exponent_bits, int mantissa_bits, Specials specials)
    : bits_(1 + exponent_bits + mantissa_bits),
      mantissa_bits_(mantissa_bits),
      bias_((1 << (exponent_bits - 1)) - (specials == Specials::kNegativeZeroIsNan ? 0 : 1)),
      specials_(specials) {
  const u32 sign = 1U << (bits_ - 1), one = 1U << mantissa_bits;
  largest_ = sign - 1 - (specials == Specials::kIeee ? one : specials == Specials::kLastIsNan);
  for (u32 index = 0; index < values_.size(); ++index) {
    const u32 code = index % sign, exponent = code / one;
    float value = std::ldexp(static_cast<float>(code % one + (exponent > 0 ? one : 0)),
                             std::max<int>(exponent, 1) - bias_ - mantissa_bits);
    if (code > largest_)
      value = specials == Specials::kIeee && code == largest_ + 1 ? INFINITY : NAN;
    if (index == sign && specials == Specials::kNegativeZeroIsNan) value = NAN;
    values_[index] = (index & sign) != 0 ? -value : value;
  }
}

const SmallFloat* SmallFloat::named(std::string_view name, bool fnuz) {
  static const SmallFloat e4m3(4, 3, Specials::kLastIsNan), e5m2(5, 2, Specials::kIeee),
      e4m3_fnuz(4, 3, Specials::kNegativeZeroIsNan), e5m2_fnuz(5, 2, Specials::kNegativeZeroIsNan),
      e2m3(2, 3, Specials::kNone), e3m2(3, 2, Specials::kNone), e2m1(2, 1, Specials::kNone);
  if (name == "fp8") return fnuz ? &e4m3_fnuz : &e4m3;
  if (name == "bf8") return fnuz ? &e5m2_fnuz : &e5m2;
  return name == "fp6" ? &e2m3 : name == "bf6" ? &e3m2 : name == "fp4" ? &e2m1 : nullptr;
}

u32 SmallFloat::encode(double value, bool saturate) const {
  const u32 sign_bit = 1U << (bits_ - 1), sign = std::signbit(value) ? sign_bit : 0;
  const bool fnuz = specials_ == Specials::kNegativeZeroIsNan;
  if (std::isfinite(value)) {
    const int exponent =
        std::max(static_cast<int>(bits_of(std::bit_cast<u64>(value), 52, 11)) - 1023, 1 - bias_);
    const auto per_step = power_of_two(mantissa_bits_ - exponent);
    const u32 code = ((exponent + bias_ - 1) << mantissa_bits_) +
                     static_cast<u32>(std::nearbyint(std::abs(value) * per_step));
    if (code <= largest_) return fnuz && code == 0 ? 0 : sign | code;
    if (saturate) return sign | largest_;
  }
  if (fnuz) return sign_bit;
  return sign | (specials_ == Specials::kIeee && !std::isnan(value) ? largest_ + 1 : sign_bit - 1);
}

namespace {

/// Values that lie side by side in a lane, from one register into the next.
struct Values {
  /// Null for the three wide formats.
  const SmallFloat* small;
  int bits;
  bool bfloat;

  Values(std::string_view name, bool fnuz)
      : small(SmallFloat::named(name, fnuz)),
        bits(small != nullptr ? small->bits()
             : name == "f32"  ? 32
                              : 16),
        bfloat(name == "bf16") {}

  float read(const Row* rows, int lane, int bit) const {
    u64 words = rows[bit / 32][lane];
    if (bit % 32 + bits > 32) words |= u64{rows[bit / 32 + 1][lane]} << 32;
    const u32 code = bits_of(words, bit % 32, bits);
    if (small != nullptr) return small->decode(code);
    return bits == 32 ? as_float(code) : bfloat ? from_bfloat(code) : from_half(code);
  }

  u32 code_of(double value, bool saturate) const {
    if (small != nullptr) return small->encode(value, saturate);
    const auto single = static_cast<float>(value);
    return bits == 32 ? as_bits(single) : bfloat ? to_bfloat(single) : to_half(single);
  }

  /// Leaves the other bits as they are.
  void write(Row* rows, int lane, int bit, u32 code) const {
    const u64 mask = ((u64{1} << bits) - 1) << bit % 32, moved = u64{code} << bit % 32;
    for (int word = 0; word < (bit % 32 + bits + 31) / 32; ++word) {
      u32& place = rows[bit / 32 + word][lane];
      place = (place & ~(mask >> 32 * word)) | moved >> 32 * word;
    }
  }
};

constexpr int kMostValues = 32;

struct Conversion {
  Values from, to;
  int count = 1;
  /// With two, the values come from each in turn.
  std::vector<Source> inputs;
  /// A scale, or the random bits of stochastic rounding.
  Source extra;
  bool scaled = false, stochastic = false;
  int first_input_bit = 0, destination = 0, first_output_bit = 0;

  void operator()(Wave& wave) const {
    Row buffers[3][2];
    const Row* rows[2];
    const int ways = static_cast<int>(inputs.size());
    for (int i = 0; i < ways; ++i) rows[i] = inputs[i].read(wave, buffers[i]);
    const Row* extras = extra.read(wave, buffers[2]);
    const bool saturate = (wave.mode & mode::kSaturates) != 0;
    for_active(wave.exec(), [&](int lane) {
      const u32 operand = (*extras)[lane], exponent = bits_of(operand, 23, 8);
      const int power = (static_cast<int>(exponent) - 127) * (to.small != nullptr ? -1 : 1);
      const double factor = !scaled ? 1 : exponent == 255 ? NAN : power_of_two(power);
      u32 codes[kMostValues];
      for (int i = 0; i < count; ++i) {
        float value =
            from.read(rows[i & (ways - 1)], lane, first_input_bit + (i >> (ways - 1)) * from.bits);
        if (stochastic && std::isfinite(value)) value = dithered(value, operand);
        codes[i] = to.code_of(value * factor, saturate);
      }
      for (int i = 0; i < count; ++i)
        to.write(&wave.v[destination], lane, first_output_bit + i * to.bits, codes[i]);
    });
  }

  /// Adds the random bits below the last digit that is kept, and truncates.
  float dithered(float value, u32 random) const {
    const int dropped = 23 - to.small->mantissa_bits();
    return as_float((as_bits(value) + (random >> (32 - dropped))) >> dropped << dropped);
  }
};

/// Which byte or half of the first source holds the values, as a bit's number.
int first_input_bit(Instruction& instruction, int bits, u32 selection) {
  const std::string field = instruction.take_text("src0_sel");
  if (field.starts_with("BYTE") || field.starts_with("WORD"))
    return (field.back() - '0') * (field.front() == 'B' ? 8 : 16);
  if (bits == 8) return 8 * instruction.take_number("byte_sel", selection & 3);
  return instruction.operand(1).high || (selection & 1) != 0 ? 16 : 0;
}

int first_output_bit(Instruction& instruction, int bits, u32 selection) {
  if (bits == 8) return 8 * instruction.take_number("byte_sel", selection >> 2);
  const bool high = instruction.operand(0).high || selection >> (instruction.operands.size() - 1);
  return bits == 16 && high ? 16 : 0;
}

}  // namespace

Action decode_small_floats(Instruction& instruction) {
  std::string name = instruction.mnemonic;
  if (!replace(name, "v_cvt_")) return {};
  const bool scaled = replace(name, "scalef32_"), stochastic = replace(name, "sr_");
  const bool interleaved = replace(name, "2xpk16_");
  const int count = interleaved || replace(name, "pk32_") ? 32 : replace(name, "pk_") ? 2 : 1;
  const bool fnuz = instruction.target.architecture->fnuz;
  const std::size_t between = name.find('_');
  Conversion conversion{.from = {name.substr(between + 1), fnuz},
                        .to = {name.substr(0, between), fnuz},
                        .count = count,
                        .scaled = scaled,
                        .stochastic = stochastic};
  const Values &from = conversion.from, &to = conversion.to;
  if ((from.small == nullptr && to.small == nullptr) || (scaled && stochastic)) return {};

  const int inputs = interleaved || (count == 2 && from.bits == 32) ? 2 : 1;
  const Type type = from.bits == 32         ? type_of<float>()
                    : from.small != nullptr ? type_of<u32>()
                    : from.bfloat           ? type_of<BfloatPair>()
                                            : type_of<HalfPair>();
  for (int i = 1; i <= inputs; ++i) {
    Operand operand = instruction.operand(i);
    operand.high = false;
    if (count == 32) instruction.vector(i);
    conversion.inputs.emplace_back(operand, count == 32 ? type_of<u32>() : type);
  }
  if (scaled || stochastic) conversion.extra = {instruction.operand(inputs + 1), type_of<u32>()};
  const u32 selection = instruction.take_list("op_sel");
  if (from.small != nullptr)
    conversion.first_input_bit = first_input_bit(instruction, count * from.bits, selection);
  conversion.destination = instruction.vector(0);
  conversion.first_output_bit = first_output_bit(instruction, count * to.bits, selection);
  return conversion;
}

}  // namespace interpreter
