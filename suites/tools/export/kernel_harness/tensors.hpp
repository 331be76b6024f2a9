// Tensors in files and in guarded memory. tensors.py has the same in Python.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <valarray>
#include <vector>

#include <sys/mman.h>
#include <unistd.h>

#include "plugin.h"

namespace kernel_harness {

using Sizes = std::vector<std::int64_t>;
using Values = std::valarray<double>;

/// Throws unless it holds, with the parts as the message.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (holds) return;
  std::ostringstream message;
  (message << ... << parts);
  throw std::runtime_error(message.str());
}

struct Type {
  std::string name;
  std::string in_safetensors;
  qc_dtype code;
  /// For a float, a NaN.
  std::uint64_t poison;

  std::int64_t width() const { return code >> 11; }
};

/// By its name, its name in safetensors, or its code.
inline const Type& type_of(const std::string& name, qc_dtype code = 0) {
  constexpr std::uint64_t kPattern = 0xA5A5A5A5A5A5A5A5;
  static const std::vector<Type> types{{"float64", "F64", QC_FLOAT64, 0xFFF5A5A5A5A5A5A5},
                                       {"float32", "F32", QC_FLOAT32, 0xFFA5A5A5},
                                       {"float16", "F16", QC_FLOAT16, 0xFDA5},
                                       {"bfloat16", "BF16", QC_BFLOAT16, 0xFFA5},
                                       {"float8_e4m3fn", "F8_E4M3", QC_FLOAT8_E4M3FN, 0xFF},
                                       {"float8_e4m3fnuz", "F8_E4M3FNUZ", QC_FLOAT8_E4M3FNUZ, 0x80},
                                       {"float8_e5m2", "F8_E5M2", QC_FLOAT8_E5M2, 0xFF},
                                       {"float8_e8m0fnu", "F8_E8M0", QC_FLOAT8_E8M0FNU, 0xFF},
                                       {"int64", "I64", QC_INT64, kPattern},
                                       {"int32", "I32", QC_INT32, kPattern},
                                       {"int16", "I16", QC_INT16, kPattern},
                                       {"int8", "I8", QC_INT8, kPattern},
                                       {"uint64", "U64", QC_UINT64, kPattern},
                                       {"uint32", "U32", QC_UINT32, kPattern},
                                       {"uint16", "U16", QC_UINT16, kPattern},
                                       {"uint8", "U8", QC_UINT8, kPattern},
                                       {"bool", "BOOL", QC_BOOL, kPattern}};
  for (const Type& type : types) {
    if (type.name == name || type.in_safetensors == name || type.code == code) return type;
  }
  throw std::runtime_error("a tensor has an unknown type");
}

struct Tensor {
  const Type* type = nullptr;
  Sizes shape;
  /// The elements in row-major order.
  std::string bytes;
  /// In elements. Empty: row-major.
  Sizes strides;
  bool is_output = false;

  std::int64_t size() const {
    std::int64_t count = 1;
    for (const std::int64_t each : shape) count *= each;
    return count;
  }

  /// How far an element lies from the first, in bytes.
  std::int64_t offset_of(std::int64_t position) const {
    if (strides.empty()) return position * type->width();
    std::int64_t offset = 0;
    for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
      offset += position % shape[axis] * strides[axis];
    return offset * type->width();
  }

  void gather(const char* first) {
    bytes.resize(size() * type->width());
    for (std::int64_t i = 0, count = size(); i < count; ++i)
      std::memcpy(&bytes[i * type->width()], first + offset_of(i), type->width());
  }

  double at(std::int64_t position) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[position * type->width()], type->width());
    const auto as = [&](auto value) {
      std::memcpy(&value, &bits, sizeof value);
      return static_cast<double>(value);
    };
    switch (type->code) {
      case QC_FLOAT64: return as(double{});
      case QC_BFLOAT16: bits <<= 16; return as(float{});
      case QC_FLOAT32: return as(float{});
      case QC_FLOAT16: {
        const int exponent = static_cast<int>(bits >> 10 & 31);
        const auto mantissa = static_cast<double>((bits & 1023) + (exponent == 0 ? 0 : 1024));
        const double size = exponent == 31 ? NAN : std::ldexp(mantissa, std::max(exponent, 1) - 25);
        return bits >> 15 == 0 ? size : -size;
      }
      case QC_INT8: return as(std::int8_t{});
      case QC_INT16: return as(std::int16_t{});
      case QC_INT32: return as(std::int32_t{});
      case QC_INT64: return as(std::int64_t{});
      default: return static_cast<double>(bits);
    }
  }
};

struct Tensors {
  std::map<std::string, Tensor> tensors;

  const Tensor& operator[](const std::string& name) const {
    require(tensors.count(name) != 0, "there is no tensor named ", name);
    return tensors.at(name);
  }

  Values values(const std::string& name) const {
    const Tensor& tensor = (*this)[name];
    Values all(tensor.size());
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = tensor.at(static_cast<std::int64_t>(i));
    return all;
  }

  /// Its bytes, as codes of that many bits.
  Values codes(const std::string& name, std::size_t width, bool high_first) const {
    const std::string& bytes = (*this)[name].bytes;
    Values all(8 * bytes.size() / width);
    for (std::size_t at = 0; at < all.size() * width; ++at) {
      const int bit =
          static_cast<unsigned char>(bytes[at / 8]) >> (high_first ? 7 - at % 8 : at % 8) & 1;
      all[at / width] += bit << (high_first ? width - 1 - at % width : at % width);
    }
    return all;
  }
};

/// It reads headers as the test's own files have them, and is no parser of JSON.
inline Tensors read_safetensors(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  const std::string data{std::istreambuf_iterator<char>(stream), {}};
  std::uint64_t length = 0;
  require(data.size() >= sizeof length, "cannot read ", path);
  std::memcpy(&length, data.data(), sizeof length);
  const std::string header = data.substr(sizeof length, length);
  const std::regex entry(
      R"re("([^"]+)":\{"dtype":"(\w+)","shape":\[([\d,]*)\],"data_offsets":\[(\d+),)re");
  Tensors file;
  for (std::sregex_iterator match(header.begin(), header.end(), entry), end; match != end;
       ++match) {
    Tensor& tensor = file.tensors[(*match)[1]];
    tensor.type = &type_of((*match)[2]);
    std::istringstream sizes((*match)[3]);
    for (std::string size; std::getline(sizes, size, ',');)
      tensor.shape.push_back(std::stoll(size));
    const std::size_t count = tensor.size() * tensor.type->width();
    tensor.bytes = data.substr(sizeof length + length + std::stoull((*match)[4]), count);
    require(tensor.bytes.size() == count, path, " is cut short");
  }
  require(!file.tensors.empty(), path, " has no tensors");
  return file;
}

enum class Page { kNone, kAfter, kBefore };

/// A tensor between bands of poison, or with an unmapped page on one side. An output starts as
/// poison too.
class Guarded {
 public:
  Guarded(std::string name, const Tensor& tensor, Page page)
      : name_(std::move(name)),
        tensor_(tensor),
        width_(tensor.type->width()),
        strides_(tensor.strides) {
    const Sizes& shape = tensor.shape;
    if (strides_.empty()) {
      strides_.assign(shape.size(), 1);
      for (std::size_t axis = shape.size(); axis-- > 1;)
        strides_[axis - 1] = strides_[axis] * shape[axis];
    }
    const std::int64_t span = tensor.size() == 0 ? 0 : tensor.offset_of(tensor.size() - 1) + width_;
    const std::int64_t row = shape.empty() ? 0 : shape.back() * width_;
    const std::int64_t band = aligned(std::clamp<std::int64_t>(16 * row, 1024, 1 << 20), 256);
    const std::int64_t before = page == Page::kBefore ? 0 : band;
    size_ = before + (page == Page::kAfter ? aligned(span, 64) : aligned(span, 256) + band);

    const std::int64_t page_size = ::sysconf(_SC_PAGESIZE);
    mapped_ = aligned(size_, page_size) + 2 * page_size;
    mapping_ = static_cast<char*>(
        ::mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    require(mapping_ != MAP_FAILED && ::mprotect(mapping_ + page_size, mapped_ - 2 * page_size,
                                                 PROT_READ | PROT_WRITE) == 0,
            "there is no memory for ", name_);
    storage_ = mapping_ + (page == Page::kAfter ? mapped_ - page_size - size_ : page_size);
    first_ = storage_ + before;
    view = {
        first_,          tensor.type->code, static_cast<std::int32_t>(shape.size()), shape.data(),
        strides_.data(), storage_,          static_cast<std::size_t>(size_)};

    // Bytes that are read may hold scales, and all ones is a NaN in each of their types.
    poison_ = tensor.type->code == QC_UINT8 && !tensor.is_output ? 0xFF : tensor.type->poison;
    visit_storage([&](char* element) { std::memcpy(element, &poison_, width_); });
    for (std::int64_t i = 0, count = tensor.is_output ? 0 : tensor.size(); i < count; ++i)
      std::memcpy(first_ + tensor.offset_of(i), &tensor.bytes[i * width_], width_);
  }
  ~Guarded() { ::munmap(mapping_, mapped_); }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  Tensor elements() const {
    Tensor now{tensor_.type, tensor_.shape, {}, tensor_.strides};
    now.gather(first_);
    now.strides.clear();
    return now;
  }

  /// Its elements after a call, which must have written nowhere else.
  Tensor take() const {
    Tensor now = elements();
    for (std::int64_t i = 0, count = now.size(); i < count; ++i)
      std::memcpy(first_ + tensor_.offset_of(i), &poison_, width_);
    visit_storage(
        [&](const char* element) { require(is_poison(element), "it wrote outside ", name_); });
    require(tensor_.is_output || now.bytes == tensor_.bytes, "it changed its input ", name_);
    return now;
  }

  void require_written(const Tensor& output) const {
    // Any byte can be a right answer in a one-byte integer.
    if (width_ == 1 && output.type->name.find("float") != 0) return;
    for (std::size_t at = 0; at < output.bytes.size(); at += width_)
      require(!is_poison(&output.bytes[at]), "it left part of ", name_, " unwritten",
              width_ == 1 ? ", or made it NaN" : "");
  }

  qc_tensor view{};

 private:
  static std::int64_t aligned(std::int64_t count, std::int64_t alignment) {
    return (count + alignment - 1) / alignment * alignment;
  }

  bool is_poison(const char* element) const { return std::memcmp(element, &poison_, width_) == 0; }

  /// Where rows lie gigabytes apart, only each row with its bands.
  template <class Visit>
  void visit_storage(const Visit& visit) const {
    std::int64_t rows = tensor_.shape.empty() ? 1 : tensor_.shape[0];
    const std::int64_t stride = rows > 1 ? strides_[0] * width_ : 0;
    std::int64_t count = size_ - (rows - 1) * stride;
    if (stride <= count) {
      rows = 1;
      count = size_;
    }
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t at = 0; at < count; at += width_) visit(storage_ + row * stride + at);
    }
  }

  std::string name_;
  const Tensor& tensor_;
  std::int64_t width_;
  Sizes strides_;
  std::uint64_t poison_;
  char* mapping_;
  std::int64_t mapped_;
  char* storage_;
  std::int64_t size_;
  char* first_;
};

}  // namespace kernel_harness
