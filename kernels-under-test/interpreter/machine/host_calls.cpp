#include "interpreter/machine/host_calls.hpp"

#include <cstdio>

#include "interpreter/machine/wave.hpp"

namespace interpreter {
namespace {

/// Each wave may hold a packet. A stack's links have its number in their low bits, and are not 0.
constexpr u64 kPackets = 64;
constexpr u32 kPrintService = 2;

/// A call's values: each has 8 bytes, and a string is padded to a multiple of that.
class Values {
 public:
  explicit Values(std::string_view bytes) : rest_(bytes) {}

  u64 number() {
    const u64 value = rest_.size() >= 8 ? load<u64>(&rest_.front()) : 0;
    skip(8);
    return value;
  }
  std::string text() {
    std::string value(rest_.substr(0, rest_.find('\0')));
    skip(round_up(value.size() + 1, 8));
    return value;
  }

 private:
  void skip(u64 bytes) { rest_.remove_prefix(std::min(bytes, rest_.size())); }

  std::string_view rest_;
};

/// `flags` stands between the % and the letter.
std::string converted(std::string_view flags, char letter, Values& values) {
  std::string format = "%";
  for (const char c : flags) {
    if (c == '*') format += std::to_string(static_cast<i32>(values.number()));
    if (contains("-+ #.0123456789", {&c, 1})) format += c;
  }
  const auto print = [&](const char* length, auto value) {
    char text[1024] = "";
    std::snprintf(text, sizeof text, (format + length + letter).c_str(), value);
    return std::string(text);
  };
  if (letter == '%') return "%";
  if (letter == 's') return print("", values.text().c_str());
  if (letter == 'p') return hex(values.number());
  if (contains("aAeEfFgG", {&letter, 1})) return print("", std::bit_cast<double>(values.number()));
  if (letter != 'c' && flags.find_first_of("lzjt") != std::string_view::npos)
    return print("l", values.number());
  return print("", static_cast<u32>(values.number()));
}

std::string formatted(Values& values) {
  const std::string format = values.text();
  std::string text;
  for (std::size_t at = 0; at < format.size(); ++at) {
    const std::size_t end =
        format[at] == '%' ? format.find_first_of("%aAcdeEfFgGiopsuxX", at + 1) : std::string::npos;
    if (end == std::string::npos) {
      text += format[at];
    } else {
      text += converted(format.substr(at + 1, end - at - 1), format[end], values);
      at = end;
    }
  }
  return text;
}

}  // namespace

struct HostCalls::Buffer {
  struct Header {
    u64 next, lanes;
    /// The service in the low half. The high half is 1 until the host has answered.
    u64 request;
  };
  using Payload = u64[kMostLanes][8];

  // The kernel knows the first six members.
  Header* headers_at = headers;
  Payload* payloads_at = payloads;
  u64* doorbell_at = doorbell;
  u64 unused = 0, ready = 0, number_mask = kPackets - 1;
  u64 doorbell[8] = {};
  Header headers[kPackets] = {};
  Payload payloads[kPackets];
};

HostCalls::HostCalls(GlobalMemory& global)
    : global_(global), buffer_(std::make_unique_for_overwrite<Buffer>()) {
  for (u64 i = 0; i < kPackets; ++i) {
    buffer_->headers[i].next = buffer_->unused;
    buffer_->unused = kPackets + i;
  }
  global_.add(buffer_.get(), sizeof(Buffer));
}

HostCalls::~HostCalls() {
  global_.remove(buffer_.get());
}

Range HostCalls::range() const {
  return {address_of(buffer_.get()), sizeof(Buffer)};
}

void HostCalls::write(u64& place, u64 value) {
  global_.will_change(reinterpret_cast<u8*>(&place), sizeof place);
  place = value;
}

void HostCalls::answer(bool print) {
  while (buffer_->ready != 0) {
    Buffer::Header& header = buffer_->headers[buffer_->ready % kPackets];
    Buffer::Payload& payload = buffer_->payloads[buffer_->ready % kPackets];
    if (bits_of(header.request, 0, 32) != kPrintService)
      unsupported("a kernel's calls to the host, other than printf");
    for_active(header.lanes,
               [&](int lane) { write(payload[lane][0], take_part(payload[lane], print)); });
    write(header.request, kPrintService);
    write(buffer_->ready, header.next);
  }
}

/// A message comes in parts of up to seven values, after a word that has the flags "first" and
/// "last", that count, and the message's number. The answer is that word for the next part.
u64 HostCalls::take_part(const u64* payload, bool print) {
  const u64 number = (payload[0] & 1) != 0 ? ++last_number_ : payload[0] >> 8;
  std::string& message = messages_[number];
  message.append(reinterpret_cast<const char*>(payload + 1),
                 sizeof(u64) * bits_of(payload[0], 5, 3));
  if ((payload[0] & 2) == 0) return number << 8;
  Values values(message);
  std::FILE* stream = values.number() == 0 ? stdout : stderr;
  last_printed_ = formatted(values);
  if (print) std::fputs(last_printed_.c_str(), stream), std::fflush(stream);
  messages_.erase(number);
  return last_printed_.size();
}

}  // namespace interpreter
