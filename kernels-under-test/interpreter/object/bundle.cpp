#include "interpreter/object/bundle.hpp"

#include <algorithm>

#include <dlfcn.h>
#include <elf.h>

#include "interpreter/object/bytes.hpp"

namespace interpreter {
namespace {

constexpr std::string_view kBundleMagic = "__CLANG_OFFLOAD_BUNDLE__", kCompressedMagic = "CCOB";

/// LLVM needs both of the libraries that this is asked for, so the build need not.
template <class Function>
Function* function_of(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (function == nullptr) unsupported(std::string("compressed bundles without ") + library);
  return reinterpret_cast<Function*>(function);
}

bool unpack_zlib(std::string_view packed, std::string& out) {
  static auto* const uncompress =
      function_of<int(char*, u64*, const char*, u64)>("libz.so.1", "uncompress");
  u64 size = out.size();
  return uncompress(out.data(), &size, packed.data(), packed.size()) == 0 && size == out.size();
}

bool unpack_zstd(std::string_view packed, std::string& out) {
  static auto* const frame_size =
      function_of<u64(const char*, u64)>("libzstd.so.1", "ZSTD_findFrameCompressedSize");
  static auto* const decompress =
      function_of<u64(char*, u64, const char*, u64)>("libzstd.so.1", "ZSTD_decompress");
  const u64 size = frame_size(packed.data(), packed.size());
  return size <= packed.size() &&
         decompress(out.data(), out.size(), &packed.front(), size) == out.size();
}

std::string decompressed(std::string_view image) {
  const u16 version = read<u16>(image, 4), method = read<u16>(image, 6);
  u64 total = image.size(), size = 0, header = 0;
  switch (version) {
    case 1: size = read<u32>(image, 8), header = 20; break;
    case 2: total = read<u32>(image, 8), size = read<u32>(image, 12), header = 24; break;
    case 3: total = read<u64>(image, 8), size = read<u64>(image, 16), header = 32; break;
    default: unsupported("compressed bundles of version " + std::to_string(version));
  }
  if (method > 1) unsupported("bundles compressed by method " + std::to_string(method));
  if (size > largest_code_object) throw BadCodeObject("it unpacks to too many bytes");
  const std::string_view packed = slice(image, header, total - header);
  std::string bundle(size, '\0');
  if (!(method == 0 ? unpack_zlib : unpack_zstd)(packed, bundle))
    throw BadCodeObject("it cannot be decompressed");
  return bundle;
}

/// Cuts off what follows an ELF file.
std::string_view whole_elf(std::string_view image) {
  const auto header = read<Elf64_Ehdr>(image, 0);
  u64 end = sizeof header;
  const auto cover = [&](u64 offset, u64 size) {
    end = std::max(end, offset + slice(image, offset, size).size());
  };
  cover(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  cover(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  for (u64 i = 0; i < header.e_phnum; ++i) {
    const auto segment = read<Elf64_Phdr>(image, header.e_phoff + i * sizeof(Elf64_Phdr));
    cover(segment.p_offset, segment.p_filesz);
  }
  for (u64 i = 0; i < header.e_shnum; ++i) {
    const auto section = read<Elf64_Shdr>(image, header.e_shoff + i * sizeof(Elf64_Shdr));
    if (section.sh_type != SHT_NOBITS) cover(section.sh_offset, section.sh_size);
  }
  return image.substr(0, end);
}

std::string_view checked_elf(std::string_view image, const Architecture& architecture) {
  if (!image.starts_with(ELFMAG) || read<u8>(image, EI_CLASS) != ELFCLASS64 ||
      read<Elf64_Ehdr>(image, 0).e_machine != EM_AMDGPU)
    throw BadCodeObject("it is neither an AMD code object nor an offload bundle");
  const u32 machine = bits_of(read<Elf64_Ehdr>(image, 0).e_flags, 0, 8);
  if (machine == architecture.machine || machine == architecture.family_machine)
    return whole_elf(image);
  const auto* other = std::ranges::find(kArchitectures, machine, &Architecture::machine);
  throw NoCodeForArchitecture(other != kArchitectures.end() ? other->name
                                                            : "ELF machine " + hex(machine));
}

std::string_view entry_of(std::string_view bundle, const Architecture& architecture) {
  std::string_view best;
  int best_rank = 0;
  std::string others;
  u64 at = kBundleMagic.size() + 8;
  for (u64 left = read<u64>(bundle, kBundleMagic.size()); left > 0; --left) {
    const u64 offset = read<u64>(bundle, at), size = read<u64>(bundle, at + 8);
    // Such as hipv4-amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-
    const std::string_view id = slice(bundle, at + 24, read<u64>(bundle, at + 16));
    at += 24 + id.size();
    if (id.starts_with("host")) continue;
    const std::string_view target = id.substr(contains(id, "gfx") ? id.find("gfx") : 0);
    const std::string_view name = target.substr(0, target.find(':'));
    const int match = name == architecture.name ? 4 : name == architecture.family ? 2 : 0;
    const int rank = match - (contains(target, "xnack+") ? 1 : 0);
    if (rank > best_rank) best = slice(bundle, offset, size), best_rank = rank;
    others.append(others.empty() ? "" : ", ").append(target);
  }
  if (best_rank == 0) throw NoCodeForArchitecture(others.empty() ? "no GPU" : others);
  return best;
}

}  // namespace

std::string code_object_in(std::string_view image, const Architecture& architecture) {
  std::string unpacked;
  if (image.starts_with(kCompressedMagic)) image = unpacked = decompressed(image);
  if (image.starts_with(kBundleMagic)) image = entry_of(image, architecture);
  return std::string(checked_elf(image, architecture));
}

}  // namespace interpreter
