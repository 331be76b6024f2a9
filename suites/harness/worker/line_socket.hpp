#pragma once

#include <optional>
#include <string>
#include <utility>

#include "references/base/files.hpp"

namespace qc {

/// One end of a connection between two processes, which carries lines of text.
class LineSocket {
 public:
  explicit LineSocket(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}

  /// Both ends of a new connection. No program that is started inherits them.
  static std::pair<Descriptor, Descriptor> connected_pair();

  int descriptor() const { return socket_.number(); }

  /// Does nothing if the other end has closed, which fill() will tell.
  void send(const std::string& line) const;
  /// Waits for more text. False if the other end has closed.
  bool fill();
  /// The next line, if all of it has come.
  std::optional<std::string> take_line();
  /// Waits for the other end to close, for ever if `milliseconds` is negative.
  void await_closing(int milliseconds) const;

 private:
  Descriptor socket_;
  std::string unread_;
};

}  // namespace qc
