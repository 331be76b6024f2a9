// An AMD code object: an ELF shared library of kernels, as LLVM's AMDGPUUsage describes it.
#pragma once

#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/object/architecture.hpp"
#include "interpreter/object/metadata.hpp"

namespace interpreter {

/// How the hardware starts a kernel's waves.
struct Descriptor {
  u32 lds_bytes, scratch_bytes, argument_bytes, reserved0;
  i64 entry_offset;
  u32 reserved1[5];
  u32 resources3, resources1, resources2;
  u16 properties, preload;
  u32 reserved2;
};
static_assert(sizeof(Descriptor) == 64);

struct Kernel {
  KernelMetadata metadata;
  Descriptor descriptor;
  /// Of its first instruction, in the image.
  u64 entry;
};

/// A part of the image.
struct Extent {
  u64 offset = 0, size = 0;
};

class CodeObject {
 public:
  /// Loads and relocates what code_object_in returned. Throws BadCodeObject.
  explicit CodeObject(std::string file);

  std::string_view file() const { return file_; }
  /// The loaded segments, which kernels read and write. An offset in it is an address in the file.
  u8* image() const { return image_.get(); }
  u64 image_size() const { return image_size_; }

  const std::vector<Kernel>& kernels() const { return kernels_; }
  const std::vector<Extent>& code_sections() const { return code_sections_; }
  /// The rest of the section of code that holds `offset`. It is empty if there is none.
  std::string_view code_at(u64 offset) const;
  /// Null if there is no such symbol.
  const Extent* symbol(const std::string& name) const;

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  std::string_view loaded() const;
  void load_segments();
  void read_sections();
  void read_symbols(std::string_view table, std::string_view names);
  void relocate(std::string_view relocations, std::string_view table);
  void read_notes(std::string_view notes);
  void read_descriptors();

  std::string file_;
  std::unique_ptr<u8, Free> image_;
  u64 image_size_ = 0;
  std::map<std::string, Extent> symbols_;
  std::vector<Extent> code_sections_;
  std::vector<Kernel> kernels_;
};

}  // namespace interpreter
