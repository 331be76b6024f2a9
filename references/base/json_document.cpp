#include "references/base/json_document.hpp"

#include <algorithm>
#include <locale>
#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "references/base/files.hpp"
#include "references/base/limits.hpp"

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
  require_within(values, limits::kJsons, "JSON values", file);
  end_stretch(text.size());
  return values;
}

/// JSON starts with ASCII, which in UTF-16 and UTF-32 lies beside a zero byte, after any mark.
bool is_wide(std::string_view text) {
  const auto zeros = std::ranges::count(text.substr(0, 4), '\0');
  return zeros > 0 && zeros < 4;
}

/// The number of bytes before the first that is not UTF-8.
std::size_t utf8_length(std::string_view text) {
  using Utf8 = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
  std::mbstate_t state{};
  return std::use_facet<Utf8>(std::locale::classic())
      .length(state, bytes, bytes + text.size(), text.size());
}

}  // namespace

void require_plain_utf8(const std::filesystem::path& file) {
  const InputFile input(file);
  // JsonView::read refuses it for its size.
  if (input.size() > limits::kJsonBytes) return;
  const MappedFile mapped = input.map();
  const std::string_view text = mapped.text();
  const auto refuse = [&](const std::string& fault) {
    throw EncodingError(file, fault + ", which engines cannot read; save it as plain UTF-8");
  };
  if (is_wide(text)) refuse("is in UTF-16 or UTF-32");
  if (text.starts_with("\xEF\xBB\xBF")) refuse("starts with a byte-order mark");
  if (const std::size_t valid = utf8_length(text); valid < text.size())
    refuse(fmt::format("has a byte that is not UTF-8 at offset {}", valid));
}

std::string respelled_as_json(std::string_view text) {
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
  if (is_wide(text)) throw InputError(file_, "is in UTF-16 or UTF-32; save it as UTF-8");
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
