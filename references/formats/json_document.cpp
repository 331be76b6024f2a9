#include "references/formats/json_document.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "references/formats/input_error.hpp"
#include "references/formats/limits.hpp"

namespace qc {
namespace {

/// The place of the quote that closes the string which opens at `open`, or the end of the text.
std::size_t end_of_string(std::string_view text, std::size_t open) {
  for (std::size_t at = open; (at = text.find('"', at + 1)) != std::string_view::npos;) {
    const std::size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at;
  }
  return text.size();
}

void require_within(Index amount, Index limit, const char* what,
                    const std::filesystem::path& file) {
  if (amount > limit)
    throw InputError(file, fmt::format("is past the limit of {} {}", limit, what));
}

/// Checks the limits before anything is allocated. Gives an upper bound on the number of values.
Index survey(std::string_view text, const std::filesystem::path& file) {
  Index values = 1;
  Index depth = 0;
  std::size_t last_quote = 0;
  const auto end_stretch = [&](std::size_t at) {
    require_within(static_cast<Index>(at - std::exchange(last_quote, at)),
                   limits::kJsonStretchBytes, "bytes in one JSON string, or between two", file);
  };
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      end_stretch(at);
      at = end_of_string(text, at);
      end_stretch(at);
    } else if (letter == '[' || letter == '{') {
      require_within(++depth, limits::kJsonNesting, "levels of JSON nesting", file);
      ++values;
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if (letter == ',') {
      ++values;
    }
  }
  require_within(values, limits::kJsonValues, "JSON values", file);
  end_stretch(text.size());
  return values;
}

/// JSON needs only ASCII outside its strings, and inside them has an escape for each UTF-16 unit.
std::string from_utf16(std::string_view bytes, bool little_endian) {
  std::string text;
  for (std::size_t at = 2; at + 1 < bytes.size() && std::ssize(text) <= limits::kJsonBytes;
       at += 2) {
    const auto low = static_cast<unsigned char>(bytes[little_endian ? at : at + 1]);
    const auto high = static_cast<unsigned char>(bytes[little_endian ? at + 1 : at]);
    if (high == 0 && low < 0x80) {
      text += static_cast<char>(low);
    } else {
      constexpr std::string_view kHex = "0123456789abcdef";
      text += {'\\', 'u', kHex[high / 16], kHex[high % 16], kHex[low / 16], kHex[low % 16]};
    }
  }
  return text;
}

std::string without_non_finite(std::string_view text) {
  std::string result;
  std::size_t copied = 0;
  for (std::size_t at = 0; at < text.size() && std::ssize(result) <= limits::kJsonBytes; ++at) {
    if (text[at] == '"') {
      at = end_of_string(text, at);
    } else if (text[at] == '-' || text[at] == 'I' || text[at] == 'N') {
      for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
        if (!text.substr(at).starts_with(word)) continue;
        result.append(text, copied, at - copied).append("null");
        copied = at + word.size();
        at = copied - 1;
        break;
      }
    }
  }
  return copied == 0 ? result : std::move(result.append(text, copied));
}

}  // namespace

std::string respelled_as_json(std::string_view bytes) {
  const bool little_endian = bytes.starts_with("\xFF\xFE");
  if (!little_endian && !bytes.starts_with("\xFE\xFF")) return without_non_finite(bytes);
  std::string text = from_utf16(bytes, little_endian);
  std::string finite = without_non_finite(text);
  return finite.empty() ? std::move(text) : std::move(finite);
}

/// Receives nlohmann's parsing events. The document's tables are reserved, so nothing in them
/// moves.
class JsonDocument::Builder {
 public:
  explicit Builder(JsonDocument& document) : document_(document) {}

  bool null() { return add(std::monostate()); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(Index value) { return add(value); }
  bool number_unsigned(std::uint64_t value) {
    return std::in_range<Index>(value) ? add(static_cast<Index>(value)) : add(value);
  }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(const std::string& value) { return add(keep(value)); }
  bool binary(const nlohmann::json::binary_t& /*value*/) { return false; }
  bool key(const std::string& name) {
    name_ = keep(name);
    return true;
  }
  bool start_array(std::size_t /*size*/) { return open(); }
  bool start_object(std::size_t /*size*/) { return open(); }
  bool end_array() { return close<JsonNode::List>(); }

  bool end_object() {
    const auto first = pending_.begin() + open_.back().first_child;
    require_within(pending_.end() - first, limits::kJsonMembers, "members in one JSON object",
                   document_.file_);
    if (!std::ranges::is_sorted(first, pending_.end(), {}, &JsonNode::name))
      std::ranges::stable_sort(first, pending_.end(), {}, &JsonNode::name);
    // Of a repeated key the last counts, as it does for the Python that loads these files.
    const auto same_name = [](const JsonNode* a, const JsonNode* b) { return a->name == b->name; };
    const auto kept = std::unique(pending_.rbegin(), std::make_reverse_iterator(first), same_name);
    pending_.erase(first, kept.base());
    return close<JsonNode::Object>();
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const std::exception& error) {
    constexpr std::size_t kShown = 240;
    const std::string_view what = error.what();
    throw InputError(document_.file_,
                     fmt::format("is not valid JSON:{}", what.substr(what.find(']') + 1, kShown)));
  }

 private:
  struct Container {
    JsonNode* node;
    Index first_child;
  };

  std::string_view keep(const std::string& text) {
    std::string& strings = document_.strings_.append(text);
    return std::string_view(strings).substr(strings.size() - text.size());
  }

  template <class T>
  bool add(T value) {
    pending_.push_back(&document_.nodes_.emplace_back(JsonNode{std::exchange(name_, {}), value}));
    return true;
  }

  bool open() {
    null();
    open_.push_back({&document_.nodes_.back(), std::ssize(pending_)});
    return true;
  }

  template <class Kind>
  bool close() {
    const auto [node, first_child] = open_.back();
    std::vector<const JsonNode*>& children = document_.children_;
    node->value = Kind{{static_cast<std::uint32_t>(children.size()),
                        static_cast<std::uint32_t>(pending_.size() - first_child)}};
    children.insert(children.end(), pending_.begin() + first_child, pending_.end());
    pending_.resize(first_child);
    open_.pop_back();
    return true;
  }

  JsonDocument& document_;
  std::string_view name_;
  std::vector<Container> open_;
  /// The children so far of every open container.
  std::vector<const JsonNode*> pending_;
};

JsonDocument::JsonDocument(std::string_view text, std::filesystem::path file)
    : file_(std::move(file)) {
  const Index values = survey(text, file_);
  nodes_.reserve(values);
  children_.reserve(values);
  strings_.reserve(text.size());
  Builder builder(*this);
  nlohmann::json::sax_parse(text, &builder);
}

std::span<const JsonNode* const> JsonDocument::children(const JsonNode& node) const {
  JsonNode::Children places;
  if (const auto* list = std::get_if<JsonNode::List>(&node.value)) places = *list;
  if (const auto* object = std::get_if<JsonNode::Object>(&node.value)) places = *object;
  return std::span(children_).subspan(places.first, places.count);
}

}  // namespace qc
