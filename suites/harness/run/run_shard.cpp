#include "suites/harness/run/run_shard.hpp"

#include <charconv>
#include <cstdint>
#include <memory>

#include <fmt/core.h>

#include "generators/space/random.hpp"
#include "references/base/input_error.hpp"

namespace qc {
namespace {

/// Zero unless all of the text is a number.
Index number_in(std::string_view text) {
  Index number = 0;
  const char* end = std::to_address(text.end());
  return std::from_chars(std::to_address(text.begin()), end, number).ptr == end ? number : 0;
}

}  // namespace

RunShard RunShard::parse(std::string_view text) {
  if (const std::size_t slash = text.find('/'); slash != std::string_view::npos) {
    const RunShard shard{number_in(text.substr(0, slash)), number_in(text.substr(slash + 1))};
    if (shard.number >= 1 && shard.number <= shard.count && shard.count <= kMost) return shard;
  }
  throw InputError(
      fmt::format("--shard takes I/N, with I from 1 to N and N up to {}, not '{}'", kMost, text));
}

Index RunShard::first_case_of(std::string_view property) const {
  // Or the first shards would get all of every property that has few cases.
  const auto rotation =
      static_cast<Index>(Random(0).fork(property).bits() % static_cast<std::uint64_t>(count));
  return (number - 1 + rotation) % count;
}

}  // namespace qc
