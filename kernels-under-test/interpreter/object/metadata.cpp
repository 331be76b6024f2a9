#include "interpreter/object/metadata.hpp"

#include <nlohmann/json.hpp>

#include "interpreter/object/bytes.hpp"

namespace interpreter {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kDeepest = 16;
constexpr u64 kLargestNumber = 1 << 20;

/// Takes what a launch needs as the parser goes by. Json::from_msgpack has no limit on nesting.
class Reader : public Json::json_sax_t {
 public:
  std::vector<KernelMetadata> kernels;

  bool start_object(std::size_t /*size*/) override {
    if (in_kernels() && keys_.size() == 2) kernels.emplace_back();
    if (in_arguments() && keys_.size() == 4) kernels.back().arguments.emplace_back();
    return enter("");
  }
  bool start_array(std::size_t /*size*/) override { return enter("[]"); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& name) override {
    keys_.back() = name;
    return true;
  }

  bool string(std::string& text) override {
    if (at_kernel(".name")) kernels.back().name = text;
    if (at_kernel(".symbol")) kernels.back().descriptor_symbol = text;
    if (at_argument(".value_kind")) kernels.back().arguments.back().kind = text;
    return true;
  }
  bool number_unsigned(u64 number) override {
    u32* member = nullptr;
    if (at_kernel(".kernarg_segment_size")) member = &kernels.back().argument_bytes;
    if (at_kernel(".max_flat_workgroup_size")) member = &kernels.back().most_threads;
    if (at_argument(".offset")) member = &kernels.back().arguments.back().offset;
    if (at_argument(".size")) member = &kernels.back().arguments.back().size;
    if (member != nullptr) *member = number;
    return member == nullptr || number <= kLargestNumber;
  }
  bool number_integer(i64 number) override { return number_unsigned(number); }
  bool number_float(double /*number*/, const std::string& /*text*/) override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool binary(Json::binary_t& /*bytes*/) override { return true; }
  bool null() override { return true; }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool enter(const char* key) {
    keys_.emplace_back(key);
    return keys_.size() <= kDeepest;
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }
  bool in_kernels() const { return keys_.size() >= 2 && keys_[0] == "amdhsa.kernels"; }
  bool in_arguments() const {
    return in_kernels() && !kernels.empty() && keys_.size() >= 4 && keys_[2] == ".args";
  }
  bool at_kernel(std::string_view key) const {
    return in_kernels() && !kernels.empty() && keys_.size() == 3 && keys_[2] == key;
  }
  bool at_argument(std::string_view key) const {
    return in_arguments() && !kernels.back().arguments.empty() && keys_.size() == 5 &&
           keys_[4] == key;
  }

  /// The path to the value being read.
  std::vector<std::string> keys_;
};

}  // namespace

std::vector<KernelMetadata> read_metadata(std::string_view note) {
  Reader reader;
  Json::json_sax_t* handler = &reader;
  if (!Json::sax_parse(note, handler, Json::input_format_t::msgpack, /*strict=*/false))
    throw BadCodeObject("its metadata is malformed");
  return std::move(reader.kernels);
}

}  // namespace interpreter
