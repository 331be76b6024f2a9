#include "suites/harness/host/plugin_call.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <thread>

#include <fmt/core.h>

namespace qc {
namespace {

constexpr std::chrono::milliseconds kWatchTime{10};

using TypeCode = std::pair<DType, qc_dtype>;
constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {DType::kF64, QC_FLOAT64},
    {DType::kF32, QC_FLOAT32},
    {DType::kF16, QC_FLOAT16},
    {DType::kBF16, QC_BFLOAT16},
    {DType::kF8E4M3, QC_FLOAT8_E4M3FN},
    {DType::kF8E4M3Fnuz, QC_FLOAT8_E4M3FNUZ},
    {DType::kF8E5M2, QC_FLOAT8_E5M2},
    {DType::kF8E8M0, QC_FLOAT8_E8M0FNU},
    {DType::kI64, QC_INT64},
    {DType::kI32, QC_INT32},
    {DType::kI16, QC_INT16},
    {DType::kI8, QC_INT8},
    {DType::kU64, QC_UINT64},
    {DType::kU32, QC_UINT32},
    {DType::kU16, QC_UINT16},
    {DType::kU8, QC_UINT8},
    {DType::kBool, QC_BOOL},
});

}  // namespace

Json status_message(qc_status status, const std::string& message) {
  if (status == QC_OK) return Json{{"status", "ok"}};
  const char* name = status == QC_REFUSED       ? "refused"
                     : status == QC_DEVICE_LOST ? "device-lost"
                                                : "error";
  return Json::object(
      {{"status", name},
       {"message", message.empty() ? fmt::format("returned status {}", status) : message}});
}

PluginCall::PluginCall(const JsonView& request, Arena& arena, void* kept_state)
    : qc_call{sizeof(qc_call), kept_state},
      arena_(arena),
      free_offset_(request["free_offset"].integer()),
      watched_(request["watched"].boolean()),
      attributes_(Params::from_json(request["attributes"])) {
  bind_functions();
  std::byte* memory = arena.map().data();
  for (const auto& [name, description] : request["tensors"].members()) {
    Argument& argument =
        arguments_[name] = {description["shape"].integers(), description["strides"].integers()};
    const DType dtype = dtype_named(description["dtype"].text()).value();
    argument.view = {memory + description["offset"].integer(),
                     std::ranges::find(kTypeCodes, dtype, &TypeCode::first)->second,
                     static_cast<std::int32_t>(argument.shape.size()),
                     argument.shape.data(),
                     argument.strides.data(),
                     memory + description["storage_offset"].integer(),
                     static_cast<std::size_t>(description["storage_bytes"].integer())};
    argument.is_output = description["output"].boolean();
    if (!description["fence"].present()) continue;
    std::byte* page = memory + description["fence"].integer();
    fences_.push_back(
        {page, fmt::format("It read or wrote {} of {}.\n",
                           page < argument.view.data ? "before the start" : "past the end", name)});
  }
}

Json PluginCall::run(qc_operation operation) {
  qc_status status = QC_ERROR;
  try {
    const RaisedFences raised(fences_);
    status = operation(this);
  } catch (const std::exception& error) {
    message_ = fmt::format("threw an exception: {}", error.what());
  }
  if (!misuse_.empty()) return status_message(QC_ERROR, misuse_);
  if (const std::string name = watched_ && status == QC_OK ? output_still_written() : "";
      !name.empty())
    return {{"status", "late-write"}, {"message", name + " changed after the call had returned"}};
  return merged(status_message(status, message_),
                {{"facts", facts_}, {"tensors", copy_given_to_arena()}});
}

std::string PluginCall::output_still_written() const {
  const auto bytes_of = [](const qc_tensor& view) {
    return std::string_view(static_cast<const char*>(view.storage), view.storage_bytes);
  };
  std::map<std::string, std::string> at_return;
  for (const auto& [name, argument] : arguments_) {
    if (argument.is_output) at_return[name] = bytes_of(argument.view);
  }
  std::this_thread::sleep_for(kWatchTime);
  for (const auto& [name, bytes] : at_return) {
    if (bytes != bytes_of(arguments_.at(name).view)) return name;
  }
  return "";
}

template <class T>
const T* PluginCall::attribute(qc_call* call, const char* name) {
  const Params& attributes = of(call).attributes_;
  return attributes.has(name) ? std::get_if<T>(&attributes.value(name)) : nullptr;
}

void PluginCall::bind_functions() {
  tensor = [](qc_call* call, const char* name) -> const qc_tensor* {
    const auto found = of(call).arguments_.find(name);
    return found == of(call).arguments_.end() ? nullptr : &found->second.view;
  };
  integer = [](qc_call* call, const char* name, std::int64_t fallback) -> std::int64_t {
    if (const bool* flag = attribute<bool>(call, name)) return *flag ? 1 : 0;
    const auto* value = attribute<Index>(call, name);
    return value == nullptr ? fallback : *value;
  };
  real = [](qc_call* call, const char* name, double fallback) {
    const auto* value = attribute<double>(call, name);
    return value == nullptr ? fallback : *value;
  };
  text = [](qc_call* call, const char* name, const char* fallback) {
    const auto* value = attribute<std::string>(call, name);
    return value == nullptr ? fallback : value->c_str();
  };
  give = [](qc_call* call, const char* name, const qc_tensor* given) {
    of(call).take(name, *given);
  };
  fact = [](qc_call* call, const char* name, const char* value) { of(call).facts_[name] = value; };
  keep = [](qc_call* call, void* kept, void (*release)(void*)) {
    of(call).kept_.reset(kept, release != nullptr ? release : [](void*) {});
  };
  refuse = [](qc_call* call, const char* reason) -> qc_status {
    of(call).message_ = reason;
    return QC_REFUSED;
  };
  fail = [](qc_call* call, const char* reason) -> qc_status {
    of(call).message_ = reason;
    return QC_ERROR;
  };
  device_lost = [](qc_call* call, const char* reason) -> qc_status {
    of(call).message_ = reason;
    return QC_DEVICE_LOST;
  };
}

void PluginCall::take(const char* name, const qc_tensor& given) {
  const auto* type = std::ranges::find(kTypeCodes, given.dtype, &TypeCode::second);
  const Shape shape(given.shape, given.shape + given.ndim);
  const Shape strides(given.strides, given.strides + given.ndim);
  const auto negative = [](Index value) { return value < 0; };
  if (type == kTypeCodes.end() || std::ranges::any_of(shape, negative) ||
      std::ranges::any_of(strides, negative)) {
    misuse_ = fmt::format("gave {} with an unknown type, or a negative size or stride", name);
    return;
  }
  const StridedLayout layout{type->first, shape, strides};
  const auto* first = static_cast<const std::byte*>(given.data);
  given_.insert_or_assign(name, StridedTensor{layout, {first, first + layout.span_bytes()}});
}

Json PluginCall::copy_given_to_arena() {
  Json descriptions = Json::object();
  for (const auto& [name, given] : given_) {
    arena_.reserve(free_offset_ + std::ssize(given.memory));
    std::ranges::copy(given.memory, arena_.map().begin() + free_offset_);
    descriptions[name] = Json{{"dtype", name_of(given.layout.dtype)},
                              {"shape", given.layout.shape},
                              {"strides", given.layout.strides},
                              {"offset", free_offset_}};
    free_offset_ += std::ssize(given.memory);
  }
  return descriptions;
}

}  // namespace qc
