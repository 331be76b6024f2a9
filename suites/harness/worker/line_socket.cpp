#include "suites/harness/worker/line_socket.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>
#include <system_error>

#include <poll.h>
#include <sys/socket.h>

namespace qc {

std::pair<Descriptor, Descriptor> LineSocket::connected_pair() {
  std::array ends{-1, -1};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "connecting to a new process");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

void LineSocket::send(const std::string& line) const {
  const std::string message = line + "\n";
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t sent = ::send(descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

bool LineSocket::fill() {
  std::array<char, 1 << 16> chunk;
  const ssize_t count = ::recv(descriptor(), chunk.data(), chunk.size(), 0);
  if (count <= 0) return count < 0 && errno == EINTR;
  unread_.append(chunk.data(), count);
  return true;
}

std::optional<std::string> LineSocket::take_line() {
  const std::size_t end = unread_.find('\n');
  if (end == std::string::npos) return std::nullopt;
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

void LineSocket::await_closing(int milliseconds) const {
  pollfd closing{descriptor(), POLLRDHUP, 0};
  while (::poll(&closing, 1, milliseconds) < 0 && errno == EINTR) continue;
}

}  // namespace qc
