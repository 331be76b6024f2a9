#include "builtin/loader/checkpoint.hpp"

#include <fstream>

#include <nlohmann/json.hpp>

#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

namespace fs = std::filesystem;

const std::map<std::string, qc_dtype> kDtypes{
    {"F16", QC_FLOAT16},
    {"BF16", QC_BFLOAT16},
    {"F32", QC_FLOAT32},
    {"I32", QC_INT32},
    {"I64", QC_INT64},
    {"I8", QC_INT8},
    {"U8", QC_UINT8},
    {"F8_E4M3", QC_FLOAT8_E4M3FN},
    {"F8_E8M0", QC_FLOAT8_E8M0FNU},
};

void read_bytes(const fs::path& file, std::int64_t position, void* target, std::size_t count) {
  std::ifstream stream(file, std::ios::binary);
  stream.seekg(position).read(static_cast<char*>(target), static_cast<std::streamsize>(count));
  if (!stream) throw std::runtime_error(file.string() + " cannot be read");
}

}  // namespace

Checkpoint::Checkpoint(fs::path directory) : directory_(std::move(directory)) {
  if (std::ifstream index(directory_ / "model.safetensors.index.json"); index) {
    nlohmann::json::parse(index).at("weight_map").get_to(shard_of_);
  } else if (fs::exists(directory_ / "model.safetensors")) {
    read_header("model.safetensors");
  } else {
    for (const fs::path& file : fs::directory_iterator(directory_)) {
      if (file.extension() == ".safetensors") read_header(file.filename());
    }
  }
}

bool Checkpoint::has_name_starting_with(const std::string& prefix) const {
  const auto next = shard_of_.lower_bound(prefix);
  return next != shard_of_.end() && next->first.starts_with(prefix);
}

HostTensor Checkpoint::read(const std::string& name, std::optional<int> slice) {
  if (!has(name)) throw std::runtime_error("the checkpoint has no tensor " + name);
  const std::string& shard = shard_of_.at(name);
  if (!entries_.contains(name)) read_header(shard);
  const Entry& entry = entries_.at(name);
  refuse_unless(kDtypes.contains(entry.dtype), "{} has type {}", name, entry.dtype);

  ensure(!slice || *slice < entry.shape.at(0), "{} has a slice {}", name, slice.value_or(0));
  HostTensor tensor(kDtypes.at(entry.dtype),
                    {entry.shape.begin() + (slice ? 1 : 0), entry.shape.end()});
  read_bytes(directory_ / shard, entry.position + slice.value_or(0) * std::ssize(tensor.bytes),
             tensor.bytes.data(), tensor.bytes.size());
  return tensor;
}

void Checkpoint::read_header(const std::string& shard) {
  std::int64_t length = 0;
  read_bytes(directory_ / shard, 0, &length, sizeof length);
  std::string text(length, ' ');
  read_bytes(directory_ / shard, sizeof length, text.data(), text.size());

  const auto header = nlohmann::json::parse(text);
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const auto begin = entry.at("data_offsets").at(0).get<std::int64_t>();
    entries_[name] = {entry.at("dtype"), entry.at("shape"), begin + length + 8};
    shard_of_.emplace(name, shard);
  }
}

}  // namespace builtin
