#include "interpreter/instructions/transfer.hpp"

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/numbers.hpp"

namespace interpreter {
namespace {

struct Width {
  /// CDNA's spelling and RDNA's.
  std::string_view old_name, name;
  int bytes;
  bool sign_extend = false;
};

constexpr Width kWidths[] = {
    {"byte", "b8", 1},       {"ubyte", "u8", 1},      {"sbyte", "i8", 1, true},
    {"short", "b16", 2},     {"ushort", "u16", 2},    {"sshort", "i16", 2, true},
    {"dword", "b32", 4},     {"dwordx2", "b64", 8},   {"dwordx3", "b96", 12},
    {"dwordx4", "b128", 16}, {"dwordx8", "b256", 32}, {"dwordx16", "b512", 64}};

template <u64 kWords>
void load_words(const Places& places, u64 lanes, Row* to) {
  for_active(lanes, [&](int lane) {
    const u8* place = places[lane];
    for (u64 word = 0; word < kWords; ++word) to[word][lane] = load<u32>(place + 4 * word);
  });
}

/// Loads four lanes' four words at a time, and transposes them. Returns the lanes that are left.
u64 load_squares(const Places& places, u64 lanes, Row* to) {
  using Four [[gnu::vector_size(16)]] = u32;
  const auto low = [](Four a, Four b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
  const auto high = [](Four a, Four b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
  int lane = 0;
  for (const int end = std::countr_one(lanes); lane + 4 <= end; lane += 4) {
    const auto a = load<Four>(places[lane]), b = load<Four>(places[lane + 1]),
               c = load<Four>(places[lane + 2]), d = load<Four>(places[lane + 3]);
    store(&to[0][lane], low(low(a, c), low(b, d)));
    store(&to[1][lane], high(low(a, c), low(b, d)));
    store(&to[2][lane], low(high(a, c), high(b, d)));
    store(&to[3][lane], high(high(a, c), high(b, d)));
  }
  return lane < 64 ? lanes >> lane << lane : 0;
}

template <u64 kWords>
void store_words(const Places& places, u64 lanes, const Row* from) {
  for_active(lanes, [&](int lane) {
    u8* place = places[lane];
    for (u64 word = 0; word < kWords; ++word) store(place + 4 * word, from[word][lane]);
  });
}

template <class T>
void load_narrow(const Transfer& transfer, const Places& places, u64 lanes, Row& to) {
  const int shift = transfer.half.value_or(0);
  const u32 sign = transfer.sign_extend ? 1U << (8 * sizeof(T) - 1) : 0;
  const u32 bits = transfer.half ? 0xffffU << shift : ~0U, kept = transfer.preserve ? ~bits : 0;
  for_active(lanes, [&](int lane) {
    to[lane] = (to[lane] & kept) | (((load<T>(places[lane]) ^ sign) - sign) << shift & bits);
  });
}

}  // namespace

std::optional<Transfer> Transfer::named(std::string_view name, const Architecture& architecture) {
  // With ECC on their registers, the CDNA parts clear the other half.
  Transfer transfer{.bytes = 0, .preserve = !architecture.is_cdna()};
  for (const std::string& word : split(name, '_')) {
    const auto* width = std::ranges::find_if(
        kWidths, [&](const Width& known) { return word == known.name || word == known.old_name; });
    if (width != std::end(kWidths)) {
      transfer.bytes = width->bytes;
      transfer.sign_extend = width->sign_extend;
    } else if (word == "d16" || word == "hi") {
      transfer.half = word == "hi" ? 16 : 0;
    } else {
      return std::nullopt;
    }
  }
  return transfer;
}

void Transfer::load(const Places& places, u64 lanes, Row* to) const {
  switch (bytes) {
    case 1: return load_narrow<u8>(*this, places, lanes, *to);
    case 2: return load_narrow<u16>(*this, places, lanes, *to);
    case 4: return load_words<1>(places, lanes, to);
    case 8: return load_words<2>(places, lanes, to);
    case 12: return load_words<3>(places, lanes, to);
    default: return load_words<4>(places, load_squares(places, lanes, to), to);
  }
}

void Transfer::store(const Places& places, u64 lanes, const Row* from) const {
  const auto narrow = [&, shift = half.value_or(0)](int lane) { return (*from)[lane] >> shift; };
  switch (bytes) {
    case 1: return for_active(lanes, [&](int lane) { *places[lane] = narrow(lane); });
    case 2:
      return for_active(lanes,
                        [&](int lane) { interpreter::store<u16>(places[lane], narrow(lane)); });
    case 4: return store_words<1>(places, lanes, from);
    case 8: return store_words<2>(places, lanes, from);
    case 12: return store_words<3>(places, lanes, from);
    default: return store_words<4>(places, lanes, from);
  }
}

bool take_cache_policy(Instruction& instruction) {
  for (const char* modifier : {"slc", "dlc", "sc1", "nt", "nv", "scope"})
    instruction.take(modifier);
  const bool glc = instruction.take("glc"), sc0 = instruction.take("sc0");
  return contains(instruction.take_text("th"), "RETURN") || glc || sc0;
}

Buffer::Buffer(const Wave& wave, int first_register, const Architecture& architecture, bool indexed)
    : base(wave.pair(first_register) << 16 >> 16),
      stride(bits_of(wave.s[first_register + 1], 16, 14)),
      records(wave.s[first_register + 2]) {
  const u32 flags = wave.s[first_register + 3];
  const bool swizzled = wave.s[first_register + 1] >> (architecture.is_cdna() ? 31 : 30) != 0;
  if (stride != 0 && (swizzled || bits_of(flags, 23, 1) != 0))
    unsupported("buffers that are swizzled, or that add the thread's number");
  // RDNA's descriptor says which check it wants.
  const u32 check =
      architecture.is_cdna() ? (indexed && stride != 0 ? 1 : 3) : bits_of(flags, 28, 2);
  checks_index = check <= 1;
  checks_stride = check == 0;
  checks_offset = check == 3;
}

}  // namespace interpreter
