// The atomic operations, which global memory and LDS share.

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/numbers.hpp"
#include "interpreter/instructions/transfer.hpp"

namespace interpreter {
namespace {

using Apply = decltype(Atomic::apply);

struct Named {
  const char* names;
  Apply apply;
};

/// The values come zero-extended, and the result is truncated.
constexpr Named kUnsigned[] = {
    {"swap wrxchg storexchg", [](u64, u64 x, u64) { return x; }},
    {"cmpswap cmpst cmpstore",
     [](u64 old, u64 x, u64 expected) { return old == expected ? x : old; }},
    {"mskor", [](u64 old, u64 cleared, u64 set) { return (old & ~cleared) | set; }},
    {"add", [](u64 old, u64 x, u64) { return old + x; }},
    {"sub", [](u64 old, u64 x, u64) { return old - x; }},
    {"rsub", [](u64 old, u64 x, u64) { return x - old; }},
    {"csub sub_clamp", [](u64 old, u64 x, u64) { return old < x ? 0 : old - x; }},
    {"cond_sub", [](u64 old, u64 x, u64) { return old < x ? old : old - x; }},
    {"inc", [](u64 old, u64 last, u64) { return old >= last ? 0 : old + 1; }},
    {"dec", [](u64 old, u64 last, u64) { return old == 0 || old > last ? last : old - 1; }},
    {"min umin", [](u64 old, u64 x, u64) { return std::min(old, x); }},
    {"max umax", [](u64 old, u64 x, u64) { return std::max(old, x); }},
    {"and", [](u64 old, u64 x, u64) { return old & x; }},
    {"or", [](u64 old, u64 x, u64) { return old | x; }},
    {"xor", [](u64 old, u64 x, u64) { return old ^ x; }},
};

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class T, T (*kFunction)(T, T)>
u64 typed(u64 old, u64 x, u64 /*second*/) {
  return std::bit_cast<BitsOf<T>>(kFunction(std::bit_cast<T>(static_cast<BitsOf<T>>(old)),
                                            std::bit_cast<T>(static_cast<BitsOf<T>>(x))));
}

template <class T>
T sum(T a, T b) {
  return a + b;
}

template <class T>
Apply on_floats(std::string_view name) {
  if (name == "add") return typed<T, sum<T>>;
  if (name == "min" || name == "min_num") return typed<T, min_number<T>>;
  return name == "max" || name == "max_num" ? typed<T, max_number<T>> : nullptr;
}

template <class T>
Apply on_signed(std::string_view name) {
  if (name == "min" || name == "smin")
    return [](u64 old, u64 x, u64) { return T(x) < T(old) ? x : old; };
  if (name == "max" || name == "smax")
    return [](u64 old, u64 x, u64) { return T(x) > T(old) ? x : old; };
  return nullptr;
}

template <float (*kFrom)(u32), u32 (*kTo)(float)>
u64 add_pairs(u64 old, u64 x, u64 /*second*/) {
  return kTo(kFrom(old) + kFrom(x)) | kTo(kFrom(old >> 16) + kFrom(x >> 16)) << 16;
}

u64 value_in(const Row* rows, int lane, int bytes) {
  return bytes == 4 ? rows[0][lane] : rows[0][lane] | u64{rows[1][lane]} << 32;
}

}  // namespace

std::optional<Atomic> Atomic::named(std::string name) {
  if (name == "pk_add_f16") return Atomic{.apply = add_pairs<from_half, to_half>};
  if (name == "pk_add_bf16") return Atomic{.apply = add_pairs<from_bfloat, to_bfloat>};
  Atomic atomic{.bytes = replace(name, "_x2") || name.ends_with("64") ? 8 : 4};
  // RDNA's names end in a type, and CDNA's have the sign in front.
  char type = name == "smin" || name == "smax" ? 'i' : 'u';
  if (name.ends_with("32") || name.ends_with("64")) {
    type = name[name.size() - 3];
    name.resize(name.size() - 4);
  }
  atomic.has_second = name.starts_with("cmps") || name == "mskor";
  if (type == 'f') {
    atomic.apply = atomic.bytes == 4 ? on_floats<float>(name) : on_floats<double>(name);
  } else if (type == 'i') {
    atomic.apply = atomic.bytes == 4 ? on_signed<i32>(name) : on_signed<i64>(name);
  } else {
    for (const auto& [names, function] : kUnsigned)
      if (std::ranges::count(split(names, ' '), name) != 0) atomic.apply = function;
  }
  return atomic.apply != nullptr ? std::optional(atomic) : std::nullopt;
}

u64 Atomic::update(u8* place, u64 value, u64 second, GlobalMemory* global) const {
  const u64 old = bytes == 4 ? load<u32>(place) : load<u64>(place);
  const u64 result = apply(old, value, second);
  // One that changes nothing is not progress: a wave may be spinning on a lock.
  if (result == old) return old;
  if (global != nullptr) global->will_change(place, bytes);
  bytes == 4 ? store<u32>(place, result) : store(place, result);
  return old;
}

void Atomic::update(const Places& places, u64 lanes, const Row* values, const Row* seconds,
                    Row* returned, GlobalMemory* global) const {
  for_active(lanes, [&](int lane) {
    const u64 old = update(places[lane], value_in(values, lane, bytes),
                           has_second ? value_in(seconds, lane, bytes) : 0, global);
    if (returned != nullptr) returned[0][lane] = old;
    if (returned != nullptr && bytes == 8) returned[1][lane] = old >> 32;
  });
}

}  // namespace interpreter
