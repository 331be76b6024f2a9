#include "builtin/loader/module.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <string_view>

namespace builtin::loading {

Module::Module(const std::string& line) {
  constexpr auto kKinds =
      std::to_array<std::string_view>({"column", "row", "replicated", "qkv", "experts"});
  std::istringstream words(line);
  std::string kind_name;
  words >> name >> kind_name;
  const auto found = std::ranges::find(kKinds, kind_name);
  kind = static_cast<Kind>(found - kKinds.begin());
  for (Shard shard; words >> shard.name >> shard.outputs >> shard.inputs;) shards.push_back(shard);
  if (found == kKinds.end() || shards.empty() || (kind == Kind::kExperts && shards.size() % 3 != 0))
    throw std::invalid_argument("this does not describe a module: " + line);
}

std::int64_t Module::layer() const {
  const std::string marker = "layers.";
  const std::size_t at = name.find(marker);
  return at == std::string::npos ? -1 : std::strtoll(&name[at + marker.size()], nullptr, 10);
}

}  // namespace builtin::loading
