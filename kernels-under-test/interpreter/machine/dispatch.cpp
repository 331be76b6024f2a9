#include "interpreter/machine/dispatch.hpp"

#include <algorithm>

namespace interpreter {
namespace {

/// The stack of a kernel whose depth of calls the compiler does not know. HIP's default is 1,024.
constexpr u32 kDynamicStackBytes = 16 << 10;
constexpr u32 kLargestScratch = 256 << 10;
/// A kernel whose arguments are preloaded starts with this much code that loads them itself.
constexpr u64 kPreloadPrologue = 256;
/// What registers and scratch memory start as. It is a NaN in every float format.
constexpr u8 kPoison = 0xff;

u32 threads_of(const Size3& block) {
  return block[0] * block[1] * block[2];
}

u32 preloaded_words(const Descriptor& descriptor) {
  return bits_of(descriptor.preload, 0, 7);
}

}  // namespace

Dispatch::Dispatch(Program& kernel, const Launch& request, GlobalMemory& memory)
    : program(kernel), launch(request), global(memory), descriptor_(kernel.kernel().descriptor) {
  if (descriptor_.scratch_bytes > kLargestScratch)
    unsupported("more than 256 KiB of scratch memory for a thread");
  packet_.dimensions = 3;
  for (int axis = 0; axis < 3; ++axis) {
    packet_.block[axis] = launch.block[axis];
    packet_.threads[axis] = launch.grid[axis] * launch.block[axis];
  }
  const bool dynamic_stack = bits_of(descriptor_.properties, 11, 1) != 0;
  packet_.scratch_bytes =
      round_up(descriptor_.scratch_bytes, 16) + (dynamic_stack ? kDynamicStackBytes : 0);
  packet_.lds_bytes = lds_bytes();
  lay_out_arguments();
  packet_.arguments = address_of(arguments());
  choose_user_registers();
  number_threads();
  global.add(&packet_, sizeof packet_);
  global.add(arguments(), argument_rows_.size() * sizeof(Row));
}

Dispatch::~Dispatch() {
  global.remove(&packet_);
  global.remove(arguments());
}

u32 Dispatch::lds_bytes() const {
  return descriptor_.lds_bytes + launch.dynamic_lds_bytes;
}

u64 Dispatch::hidden_argument(std::string_view kind) {
  const int axis = std::clamp(kind.back() - 'x', 0, 2);
  if (kind.starts_with("hidden_block_count_")) return launch.grid[axis];
  if (kind.starts_with("hidden_group_size_")) return launch.block[axis];
  if (kind.starts_with("hidden_remainder_") || kind.starts_with("hidden_global_offset_")) return 0;
  if (kind == "hidden_grid_dims") return packet_.dimensions;
  if (kind == "hidden_dynamic_lds_size") return launch.dynamic_lds_bytes;
  if (kind == "hidden_shared_base") return kSharedAperture >> 32;
  if (kind == "hidden_private_base") return kPrivateAperture >> 32;
  if (kind != "hidden_hostcall_buffer") return kOtherServices;
  host_calls = std::make_unique<HostCalls>(global);
  return host_calls->range().begin;
}

void Dispatch::lay_out_arguments() {
  const KernelMetadata& metadata = program.kernel().metadata;
  u64 size = std::max<u64>(metadata.argument_bytes, launch.arguments.size());
  for (const Argument& argument : metadata.arguments)
    size = std::max<u64>(size, argument.offset + argument.size);
  size = std::max(size, sizeof(u32) * ((descriptor_.preload >> 7) + preloaded_words(descriptor_)));
  // With room to spare, since a wide scalar load may reach past the last argument.
  argument_rows_.resize(size / sizeof(Row) + 2);

  std::ranges::copy(launch.arguments, arguments());
  void** parameter = launch.parameters;
  for (const auto& [kind, offset, bytes] : metadata.arguments) {
    if (kind.starts_with("hidden_")) {
      const u64 value = hidden_argument(kind);
      if (kind != "hidden_none") std::memcpy(arguments() + offset, &value, std::min(bytes, 8U));
    } else if (parameter != nullptr) {
      std::memcpy(arguments() + offset, *parameter++, bytes);
    }
  }
}

void Dispatch::choose_user_registers() {
  struct Value {
    u64 value;
    int words;
  };
  // In the order of their bits in the descriptor's properties.
  const Value values[] = {{0, 4},                       // scratch memory's buffer descriptor
                          {address_of(&packet_), 2},    //
                          {kOtherServices, 2},          // the queue
                          {packet_.arguments, 2},       //
                          {0, 2},                       // the dispatch's number
                          {0, 2},                       // scratch memory's flat address
                          {packet_.scratch_bytes, 1}};  //
  for (int bit = 0; const auto& [value, words] : values) {
    if (bits_of(descriptor_.properties, bit++, 1) == 0) continue;
    for (int word = 0; word < words; ++word) user_registers_.push_back(value >> (word % 2 * 32));
  }
  const u8* preloaded = arguments() + sizeof(u32) * (descriptor_.preload >> 7);
  for (u64 word = 0; word < preloaded_words(descriptor_); ++word)
    user_registers_.push_back(load<u32>(preloaded + sizeof(u32) * word));
  user_registers_.resize(bits_of(descriptor_.resources2, 1, 5));
}

void Dispatch::number_threads() {
  const u32 lanes = program.target().lanes, threads = threads_of(launch.block);
  // Ten bits for each axis that the kernel asks for.
  const int bits = 10 * (std::min(bits_of(descriptor_.resources2, 11, 2), 2U) + 1);
  const auto [width, height, depth] = launch.block;
  thread_ids_.resize((threads + lanes - 1) / lanes);
  for (u32 i = 0; i < threads; ++i) {
    const u32 x = i % width, y = i / width % height, z = i / width / height;
    thread_ids_[i / lanes][i % lanes] = bits_of(x | y << 10 | z << 20, 0, bits);
  }
}

void Dispatch::start(Wave& wave, const Size3& workgroup, int number) const {
  const Target& target = program.target();
  if (wave.v.empty()) {
    Row poison;
    std::memset(&poison, kPoison, sizeof poison);
    wave.v.assign(target.vector_registers, poison);
    wave.lanes = target.lanes;
    wave.scratch_bytes = packet_.scratch_bytes;
    wave.scratch.assign(u64{wave.scratch_bytes} * wave.lanes, kPoison);
    wave.global = &global;
  }
  wave.pc = program.kernel().entry + (preloaded_words(descriptor_) > 0 ? kPreloadPrologue : 0);
  wave.state = Wave::State::kRunning;
  wave.scc = wave.signalled = wave.released = false;
  wave.mode = bits_of(descriptor_.resources1, 12, 8) |
              (bits_of(descriptor_.resources1, 26, 1) != 0 ? mode::kSaturates : 0);

  wave.v[0] = thread_ids_[number];
  wave.s.fill(0);
  const int active = std::min<int>(wave.lanes, threads_of(launch.block) - number * wave.lanes);
  wave.set_mask(kExec, ~u64{0} >> (64 - active));
  u32* next = std::ranges::copy(user_registers_, wave.s.data()).out;
  for (int axis = 0; axis < 3; ++axis)
    if (bits_of(descriptor_.resources2, 7 + axis, 1) != 0) *next++ = workgroup[axis];
  if (bits_of(descriptor_.resources2, 10, 1) != 0)
    unsupported("the workgroup information register");
  if (target.architecture->generation == 12) {
    wave.s[kFirstTrapTemporary + 7] = workgroup[1] | workgroup[2] << 16;
    wave.s[kFirstTrapTemporary + 8] = number << 25;
    wave.s[kFirstTrapTemporary + 9] = workgroup[0];
  }
}

}  // namespace interpreter
