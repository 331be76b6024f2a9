#include "interpreter/object/code_object.hpp"

#include <algorithm>

#include <elf.h>

#include "interpreter/object/bytes.hpp"

namespace interpreter {
namespace {

constexpr u32 kMetadataNote = 32;
constexpr u32 kNoRelocation = 0, kAbsolute64 = 3, kRelative64 = 13;
constexpr u64 kPageBytes = 4096;

template <class Entry>
std::vector<Entry> entries_of(std::string_view table) {
  std::vector<Entry> entries(table.size() / sizeof(Entry));
  for (u64 i = 0; i < entries.size(); ++i) entries[i] = read<Entry>(table, i * sizeof(Entry));
  return entries;
}

}  // namespace

CodeObject::CodeObject(std::string file) : file_(std::move(file)) {
  if (read<Elf64_Ehdr>(file_, 0).e_type != ET_DYN) throw BadCodeObject("it has not been linked");
  load_segments();
  read_sections();
  read_descriptors();
}

std::string_view CodeObject::loaded() const {
  return {reinterpret_cast<const char*>(image()), image_size_};
}

std::string_view CodeObject::code_at(u64 offset) const {
  for (const Extent& section : code_sections_) {
    if (offset - section.offset < section.size)
      return loaded().substr(offset, section.offset + section.size - offset);
  }
  return {};
}

const Extent* CodeObject::symbol(const std::string& name) const {
  const auto found = symbols_.find(name);
  return found != symbols_.end() ? &found->second : nullptr;
}

void CodeObject::load_segments() {
  const auto header = read<Elf64_Ehdr>(file_, 0);
  auto segments =
      entries_of<Elf64_Phdr>(slice(file_, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)));
  std::erase_if(segments, [](const Elf64_Phdr& segment) { return segment.p_type != PT_LOAD; });
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_vaddr > largest_code_object || segment.p_memsz > largest_code_object ||
        segment.p_filesz > segment.p_memsz)
      throw BadCodeObject("a segment has an impossible size");
    image_size_ = std::max(image_size_, segment.p_vaddr + segment.p_memsz);
  }
  const u64 allocated = round_up(image_size_ + 1, kPageBytes);
  image_.reset(static_cast<u8*>(std::aligned_alloc(kPageBytes, allocated)));
  if (!image_) throw std::bad_alloc();
  std::memset(image(), 0, allocated);
  for (const Elf64_Phdr& segment : segments) {
    const std::string_view bytes = slice(file_, segment.p_offset, segment.p_filesz);
    std::memcpy(image() + segment.p_vaddr, bytes.data(), bytes.size());
  }
}

void CodeObject::read_sections() {
  const auto header = read<Elf64_Ehdr>(file_, 0);
  const auto sections =
      entries_of<Elf64_Shdr>(slice(file_, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
  const auto contents = [&](u64 index) {
    if (index >= sections.size()) throw BadCodeObject("a section refers to one that is missing");
    return slice(file_, sections[index].sh_offset, sections[index].sh_size);
  };
  for (u64 i = 0; i < sections.size(); ++i) {
    const Elf64_Shdr& section = sections[i];
    if (section.sh_type == SHT_DYNSYM) {
      read_symbols(contents(i), contents(section.sh_link));
    } else if (section.sh_type == SHT_RELA && (section.sh_flags & SHF_ALLOC) != 0) {
      relocate(contents(i), contents(section.sh_link));
    } else if (section.sh_type == SHT_NOTE) {
      read_notes(contents(i));
    } else if ((section.sh_flags & SHF_EXECINSTR) != 0) {
      code_sections_.push_back(
          {section.sh_addr, slice(loaded(), section.sh_addr, section.sh_size).size()});
    }
  }
}

void CodeObject::read_symbols(std::string_view table, std::string_view names) {
  for (const auto& entry : entries_of<Elf64_Sym>(table)) {
    if (entry.st_shndx == SHN_UNDEF || entry.st_shndx >= SHN_LORESERVE) continue;
    const std::string_view name = slice(names, entry.st_name, names.size() - entry.st_name);
    symbols_[std::string(name.substr(0, name.find('\0')))] = {
        entry.st_value, slice(loaded(), entry.st_value, entry.st_size).size()};
  }
}

void CodeObject::relocate(std::string_view relocations, std::string_view table) {
  for (const auto& relocation : entries_of<Elf64_Rela>(relocations)) {
    const u32 type = ELF64_R_TYPE(relocation.r_info);
    u64 value = address_of(image()) + relocation.r_addend;
    if (type == kNoRelocation) continue;
    if (type == kAbsolute64) {
      const auto entry = read<Elf64_Sym>(table, ELF64_R_SYM(relocation.r_info) * sizeof(Elf64_Sym));
      if (entry.st_shndx == SHN_UNDEF) unsupported("code objects with undefined symbols");
      value += entry.st_value;
    } else if (type != kRelative64) {
      unsupported("relocations of type " + std::to_string(type));
    }
    slice(loaded(), relocation.r_offset, sizeof value);
    store(image() + relocation.r_offset, value);
  }
}

void CodeObject::read_notes(std::string_view notes) {
  for (u64 at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
    const auto note = read<Elf64_Nhdr>(notes, at);
    at += sizeof note + round_up(note.n_namesz, 4);
    if (note.n_type == kMetadataNote) {
      for (KernelMetadata& metadata : read_metadata(slice(notes, at, note.n_descsz)))
        kernels_.push_back({.metadata = std::move(metadata)});
    }
    at += round_up(note.n_descsz, 4);
  }
}

void CodeObject::read_descriptors() {
  for (Kernel& kernel : kernels_) {
    const Extent* place = symbol(kernel.metadata.descriptor_symbol);
    if (place == nullptr) throw BadCodeObject(kernel.metadata.name + " has no descriptor");
    kernel.descriptor = read<Descriptor>(loaded(), place->offset);
    kernel.entry = place->offset + kernel.descriptor.entry_offset;
    if (code_at(kernel.entry).empty()) throw BadCodeObject(kernel.metadata.name + " has no code");
  }
}

}  // namespace interpreter
