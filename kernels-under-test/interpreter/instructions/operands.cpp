#include "interpreter/instructions/operands.hpp"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace interpreter {
namespace {

constexpr Type kHalf = type_of<Half>(), kSingle = type_of<float>(), kDouble = type_of<double>();

u64 bits_of_constant(const Operand& operand, Type type) {
  if (operand.kind == Operand::kReal) {
    const auto single = static_cast<float>(operand.real);
    if (type.bits == 64) return std::bit_cast<u64>(operand.real);
    if (type == kHalf || type.kind == Type::kHalfBits) return to_half(single);
    return type.kind == Type::kBfloatBits ? to_bfloat(single) : as_bits(single);
  }
  // A literal has 32 bits. They are a double's high ones, and extend a signed integer.
  const bool literal = operand.integer > 64 && operand.integer >> 32 == 0;
  if (literal && type == kDouble) return operand.integer << 32;
  if (literal && type == type_of<i64>()) return static_cast<i32>(operand.integer);
  return operand.integer;
}

template <class Function>
void transform(Row& to, const Row& from, int lanes, Function function) {
  for_all(lanes, [&to, &from, function](int lane) { to[lane] = function(from[lane]); });
}

void flush(Row& to, const Row& from, int lanes) {
  transform(to, from, lanes, [](u32 x) { return as_bits(flushed(as_float(x))); });
}

/// omod, and then clamp, which turns a NaN into 0.
template <class T>
T modified(T value, float factor, bool clamp) {
  value *= factor;
  return !clamp ? value : value > 0 ? std::min(value, T{1}) : 0;
}

void round_to_half(Row& row, const Wave& wave) {
  if ((wave.mode & (mode::kRounding | mode::kSaturates)) == 0)
    return transform(row, row, wave.lanes, [](u32 x) { return to_half(as_float(x)); });
  for (int lane = 0; lane < wave.lanes; ++lane) {
    float value = as_float(row[lane]);
    if ((wave.mode & mode::kSaturates) != 0 && std::isfinite(value))
      value = std::clamp(value, -65504.F, 65504.F);
    row[lane] = to_half(value, static_cast<Rounding>(bits_of(wave.mode, 2, 2)));
  }
}

}  // namespace

void widen_halves(const Row& from, int lanes, void* low, void* high) {
  auto *lows = static_cast<float*>(low), *highs = static_cast<float*>(high);
#ifdef __F16C__
  using Halves [[gnu::vector_size(32)]] = u16;
  for (int lane = 0; lane < lanes; lane += 8) {
    const auto mixed = reinterpret_cast<Halves>(
        _mm256_load_si256(reinterpret_cast<const __m256i*>(&from.lane[lane])));
    const auto sorted = reinterpret_cast<__m256i>(__builtin_shufflevector(
        mixed, mixed, 0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15));
    _mm256_storeu_ps(lows + lane, _mm256_cvtph_ps(_mm256_castsi256_si128(sorted)));
    _mm256_storeu_ps(highs + lane, _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1)));
  }
#else
  for (int lane = 0; lane < lanes; ++lane) {
    const u32 halves = from[lane];
    store(lows + lane, from_half(halves));
    store(highs + lane, from_half(halves >> 16));
  }
#endif
}

Uniform::Uniform(const Operand& operand, Type type) {
  if (operand.kind == Operand::kVector) unsupported("a vector register in place of a scalar");
  if (operand.kind == Operand::kScalar) {
    low_ = operand.index;
    if (operand.count > 1) high_ = operand.index + 1;
  } else {
    constant_ = bits_of_constant(operand, type);
  }
}

Source::Source(const Operand& operand, Type type, Field field) : type_(type), field_(field) {
  if (operand.kind == Operand::kVector) {
    register_ = operand.index;
  } else {
    uniform_ = Uniform(operand, type);
  }
  if (operand.high) field_ = {16, 16};
  field_.sign_extend = operand.sign_extend;
  const u32 sign = type.bits == 16 ? 0x8000 : kSignBit;
  cleared_ = operand.absolute ? sign : 0;
  flipped_ = operand.negate ? sign : 0;
  plain_ = field_.bits == 32 && (cleared_ | flipped_) == 0 && type != kHalf &&
           type.kind != Type::kMask && (type.bits != 64 || register_ >= 0);
}

void Source::arrange_pair(bool low_from_high, bool high_from_high, u32 signs) {
  low_shift_ = low_from_high ? 16 : 0;
  high_shift_ = high_from_high ? 16 : 0;
  flipped_ ^= signs;
  plain_ &= !low_from_high && high_from_high && signs == 0;
}

const Row* Source::read_wide(Wave& wave, Row* buffer) const {
  if (register_ >= 0) {
    if (plain_) return &wave.v[register_];
    std::copy_n(&wave.v[register_], 2, buffer);
  } else {
    fill(buffer[0], wave.lanes, uniform_(wave));
    fill(buffer[1], wave.lanes, uniform_(wave) >> 32);
  }
  if ((cleared_ | flipped_) != 0)
    transform(buffer[1], buffer[1], wave.lanes,
              [keep = ~cleared_, flip = flipped_](u32 x) { return (x & keep) ^ flip; });
  return buffer;
}

const Row* Source::read(Wave& wave, Row* buffer, u32 offset) const {
  if (type_.bits == 64) return read_wide(wave, buffer);
  const int lanes = wave.lanes;
  if (type_.kind == Type::kMask) {
    expand_mask(*buffer, lanes, uniform_(wave));
    return buffer;
  }
  const Row* row =
      offset != 0 && register_ >= 0 ? &wave.indexed(register_, offset) : read_plain(wave, buffer);
  const auto apply = [&](auto function) {
    transform(*buffer, *row, lanes, function);
    row = buffer;
  };
  if (!plain_) {
    const int up = 32 - field_.first - field_.bits, down = 32 - field_.bits;
    if (field_.sign_extend) {
      apply([=](u32 x) { return static_cast<i32>(x << up) >> down; });
    } else if (down != 0) {
      apply([=](u32 x) { return x << up >> down; });
    }
    if (const int low = low_shift_, high = high_shift_; low != 0 || high != 16)
      apply([=](u32 x) { return (x >> low & 0xffff) | x >> high << 16; });
    if ((cleared_ | flipped_) != 0)
      apply([keep = ~cleared_, flip = flipped_](u32 x) { return (x & keep) ^ flip; });
    if (type_ == kHalf) {
      widen_halves(*row, lanes, &buffer[0], &buffer[1]);
      return buffer;
    }
  }
  if (type_ == kSingle && (wave.mode & mode::kKeepsDenormalInputs) == 0) {
    flush(*buffer, *row, lanes);
    return buffer;
  }
  return row;
}

void Destination::write(Wave& wave, Row* result, u64 lanes, u32 offset) const {
  Row& row = *result;
  const int width = wave.lanes;
  if (type.kind == Type::kMask) {
    const u64 mask = pack_mask(row, width) & lanes;
    wave.set_mask(index, mask);
    if (sets_exec) wave.set_mask(kExec, mask);
    return;
  }
  if ((clamp || factor != 1) && type == kDouble) {
    for (int lane = 0; lane < width; ++lane) {
      const auto value = std::bit_cast<double>(row[lane] | u64{result[1][lane]} << 32);
      const auto bits = std::bit_cast<u64>(modified(value, factor, clamp));
      row[lane] = bits, result[1][lane] = bits >> 32;
    }
  } else if (clamp || factor != 1) {
    transform(row, row, width, [by = factor, limit = clamp](u32 x) {
      return as_bits(modified(as_float(x), by, limit));
    });
  }
  if (type == kHalf) round_to_half(row, wave);
  if (type == kSingle && (wave.mode & mode::kKeepsDenormalResults) == 0) flush(row, row, width);

  const int up = 32 - field.bits, down = up - field.first;
  if (type.bits < field.bits) transform(row, row, width, [](u32 x) { return x & 0xffff; });
  if (field.sign_extend) {
    transform(row, row, width, [=](u32 x) { return static_cast<i32>(x << up) >> down; });
  } else if (up != 0) {
    transform(row, row, width, [=](u32 x) { return x << up >> down; });
  }
  blend(wave.indexed(index, offset), row, width, lanes, preserve ? ~0U << up >> down : ~0U);
  if (type.bits == 64) blend(wave.v[index + 1], result[1], width, lanes);
}

}  // namespace interpreter
