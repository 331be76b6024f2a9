#include "references/base/json.hpp"

#include <algorithm>
#include <locale>
#include <map>
#include <ranges>

#include <fmt/core.h>

#include "references/base/files.hpp"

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

/// Checks the limits before anything is allocated.
void survey(std::string_view text, Index most_values, const std::filesystem::path& file) {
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
  require_within(values, most_values, "JSON values", file);
  end_stretch(text.size());
}

/// JSON starts with ASCII, which in UTF-16 and UTF-32 lies beside a zero byte, after any mark.
bool is_wide(std::string_view text) {
  const auto zeros = std::ranges::count(text.substr(0, 4), '\0');
  return zeros > 0 && zeros < 4;
}

/// The number of bytes before the first that is not UTF-8.
std::size_t utf8_length(std::string_view text) {
  // Not the locale's: the wheel runs on C++ runtimes whose locales lack this facet.
  struct Utf8 : std::codecvt<char32_t, char8_t, std::mbstate_t> {};
  const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
  std::mbstate_t state{};
  return Utf8().length(state, bytes, bytes + text.size(), text.size());
}

}  // namespace

std::string compact(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string pretty(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json merged(Json object, const Json& more) {
  object.update(more);
  return object;
}

void require_plain_utf8(const std::filesystem::path& file) {
  const InputFile input(file);
  // json_text_of() refuses it for its size.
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

std::string json_text_of(const std::filesystem::path& file) {
  const InputFile input(file);
  if (input.size() > limits::kJsonBytes) {
    throw InputError(file, fmt::format("has {} bytes, past the limit of {} for a JSON file",
                                       input.size(), limits::kJsonBytes));
  }
  std::string text = input.read({0, input.size()});
  std::string result;
  std::size_t copied = 0;
  for (std::size_t at = 0; at < text.size() && std::ssize(result) <= limits::kJsonBytes; ++at) {
    if (text[at] == '"') {
      at = end_of_string(text, at);
    } else if (text[at] == '-' || text[at] == 'I' || text[at] == 'N') {
      for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
        if (!std::string_view(text).substr(at).starts_with(word)) continue;
        result.append(text, copied, at - copied).append("null");
        copied = at + word.size();
        at = copied - 1;
        break;
      }
    }
  }
  return std::move(copied == 0 ? text : result.append(text, copied));
}

/// The objects of nlohmann's tree. Its default forgets the order of keys, and its ordered_map takes
/// quadratic time to fill.
template <class Key, class Value, class...>
struct JsonView::Members : std::map<Key, Value, std::less<>> {
  /// The keys of the map, in the order of the file.
  std::vector<const Key*> written;
};

struct JsonView::Document {
  std::filesystem::path file;
  Tree root;
};

/// Fills a tree from nlohmann's SAX events, within the limits.
class JsonView::Builder {
 public:
  explicit Builder(const Stream* stream = nullptr) : stream_(stream) {}

  JsonView parse(std::string_view text, const std::filesystem::path& file, Index most_values) {
    if (is_wide(text)) throw InputError(file, "is in UTF-16 or UTF-32; save it as UTF-8");
    survey(text, most_values, file);
    document_->file = file;
    root_.document_ = document_;
    root_.value_ = &document_->root;
    nlohmann::json::sax_parse(text, this);
    return root_;
  }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(Index value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(const std::string& value) { return add(value); }
  static bool binary(const nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_array(std::size_t /*size*/) { return open(Tree::value_t::array); }
  bool start_object(std::size_t /*size*/) { return open(Tree::value_t::object); }
  bool end_array() { return close(); }
  bool end_object() { return close(); }

  bool key(const std::string& name) {
    Container& object = open_.back();
    require_within(++object.members, limits::kJsonMembers, "members in one JSON object",
                   root_.file());
    object.parsed.emplace_back(name, nullptr);
    next_is_streamed_ = stream_ != nullptr && open_.size() == 1 && name == stream_->key;
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const std::exception& error) const {
    constexpr std::size_t kShown = 240;
    const std::string_view what = error.what();
    throw InputError(root_.file(),
                     fmt::format("is not valid JSON:{}", what.substr(what.find(']') + 1, kShown)));
  }

 private:
  using Member = std::pair<std::string, Tree>;
  struct Container {
    Tree* tree;
    bool streamed;
    Index members = 0;
    /// An object's members, until it ends.
    std::vector<Member> parsed;
  };

  /// Sorts first, since a large map fills several times faster in order.
  static void fill(Tree::object_t& members, std::vector<Member>& parsed) {
    std::vector<std::pair<std::string_view, Member*>> sorted;
    sorted.reserve(parsed.size());
    for (Member& member : parsed) sorted.emplace_back(member.first, &member);
    std::ranges::sort(sorted);
    members.written.resize(parsed.size());
    for (Member* member : std::views::values(sorted)) {
      const std::size_t before = members.size();
      const auto placed = members.insert_or_assign(members.end(), std::move(member->first),
                                                   std::move(member->second));
      if (members.size() > before) members.written[member - parsed.data()] = &placed->first;
    }
    std::erase(members.written, nullptr);
  }

  Tree& place(Tree value) {
    if (std::exchange(next_is_streamed_, false)) stream_->start();
    if (open_.empty()) return document_->root = std::move(value);
    Container& parent = open_.back();
    return (parent.tree->is_array() ? parent.tree->emplace_back() : parent.parsed.back().second) =
               std::move(value);
  }

  bool add(Tree value) {
    place(std::move(value));
    return end_value();
  }

  bool open(Tree::value_t type) {
    const bool streamed = next_is_streamed_ && type == Tree::value_t::object;
    open_.push_back({&place(type), streamed});
    return true;
  }

  bool close() {
    if (Container& last = open_.back(); last.tree->is_object())
      fill(last.tree->get_ref<Tree::object_t&>(), last.parsed);
    open_.pop_back();
    return end_value();
  }

  bool end_value() {
    if (open_.empty() || !open_.back().streamed) return true;
    const auto& [name, value] = open_.back().parsed.back();
    stream_->visit(name, root_.member(nullptr, stream_->key).member(&value, name));
    open_.back().parsed.clear();
    return true;
  }

  const Stream* stream_;
  std::shared_ptr<Document> document_ = std::make_shared<Document>();
  JsonView root_;
  std::vector<Container> open_;
  bool next_is_streamed_ = stream_ != nullptr && stream_->key.empty();
};

JsonView JsonView::read(const std::filesystem::path& file, Index most_values) {
  return Builder().parse(json_text_of(file), file, most_values);
}

JsonView JsonView::parse(std::string_view text, const std::filesystem::path& file) {
  return Builder().parse(text, file, limits::kJsons);
}

void JsonView::stream(std::string_view text, const std::filesystem::path& file,
                      const Stream& stream) {
  const JsonView root = Builder(&stream).parse(text, file, limits::kJsons);
  const JsonView object = stream.key.empty() ? root : root[stream.key];
  object.expect(object.is_object(), "an object");
}

bool JsonView::is_text() const {
  return present() && value_->is_string();
}
bool JsonView::is_list() const {
  return present() && value_->is_array();
}
bool JsonView::is_object() const {
  return present() && value_->is_object();
}
bool JsonView::is_boolean() const {
  return present() && value_->is_boolean();
}
bool JsonView::is_integer() const {
  return present() && value_->is_number_integer();
}
bool JsonView::is_number() const {
  return present() && value_->is_number();
}

JsonView JsonView::operator[](std::string_view key) const {
  if (!present()) return member(nullptr, key);
  expect(is_object(), "an object");
  const auto found = value_->find(key);
  JsonView own = member(found == value_->end() ? nullptr : &*found, key);
  if (own.present() || !defaults_) return own;
  const JsonView inherited = (*defaults_)[key];
  return inherited.present() ? inherited : own;
}

JsonView JsonView::first_of(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (JsonView member = (*this)[key]; member.present()) return member;
  }
  return (*this)[*keys.begin()];
}

JsonView JsonView::or_else(const JsonView& defaults) const {
  if (!present()) return defaults;
  JsonView view = *this;
  view.defaults_ = std::make_shared<JsonView>(defaults_ ? defaults_->or_else(defaults) : defaults);
  return view;
}

Index JsonView::integer() const {
  expect(is_integer(), "an integer");
  if (value_->is_number_unsigned() && !std::in_range<Index>(value_->get<std::uint64_t>()))
    reject("is too large");
  return value_->get<Index>();
}

Index JsonView::integer_in(Index lowest, Index highest) const {
  const Index value = integer();
  if (value < lowest || value > highest) {
    reject(fmt::format("is {}, and must be from {} to {}", value, lowest, highest));
  }
  return value;
}

double JsonView::real() const {
  expect(is_number(), "a number");
  return value_->get<double>();
}

bool JsonView::boolean() const {
  expect(is_boolean(), "true or false");
  return value_->get<bool>();
}

std::string JsonView::text() const {
  expect(is_text(), "a string");
  return value_->get<std::string>();
}

std::vector<JsonView> JsonView::items() const {
  std::vector<JsonView> result;
  if (!present()) return result;
  expect(is_list(), "a list");
  result.reserve(size());
  for (const Tree& item : *value_) {
    result.push_back(child(&item, fmt::format("{}[{}]", key_, result.size())));
  }
  return result;
}

std::vector<std::pair<std::string, JsonView>> JsonView::members() const {
  std::vector<std::pair<std::string, JsonView>> result;
  if (!present()) return result;
  expect(is_object(), "an object");
  result.reserve(size());
  for (const auto& [name, value] : value_->get_ref<const Tree::object_t&>())
    result.emplace_back(name, member(&value, name));
  return result;
}

std::vector<std::pair<std::string, JsonView>> JsonView::members_as_written() const {
  std::vector<std::pair<std::string, JsonView>> result;
  if (!present()) return result;
  expect(is_object(), "an object");
  for (const std::string* name : value_->get_ref<const Tree::object_t&>().written)
    result.emplace_back(*name, member(&value_->at(*name), *name));
  return result;
}

std::vector<std::string> JsonView::keys() const {
  std::vector<std::string> result = defaults_ ? defaults_->keys() : std::vector<std::string>();
  for (auto& [name, value] : members()) result.push_back(std::move(name));
  std::ranges::sort(result);
  result.erase(std::ranges::unique(result).begin(), result.end());
  return result;
}

Index JsonView::size() const {
  return is_list() || is_object() ? std::ssize(*value_) : 0;
}

std::vector<std::string> JsonView::texts() const {
  std::vector<std::string> result;
  for (const JsonView& item : items()) result.push_back(item.text());
  return result;
}

std::vector<Index> JsonView::integers() const {
  std::vector<Index> result;
  for (const JsonView& item : items()) result.push_back(item.integer());
  return result;
}

void JsonView::reject(const std::string& complaint) const {
  throw InputError(file(), (key_.empty() ? "the top level" : key_) + " " + complaint);
}

const std::filesystem::path& JsonView::file() const {
  return document_->file;
}

JsonView JsonView::child(const Tree* value, std::string key) const {
  JsonView view;
  view.document_ = document_;
  view.value_ = value == nullptr || value->is_null() ? nullptr : value;
  view.key_ = std::move(key);
  return view;
}

JsonView JsonView::member(const Tree* value, std::string_view name) const {
  // Every value below carries the path, so a huge key must not be part of it.
  name = name.substr(0, limits::kTensorNameBytes);
  std::string path;
  path.reserve(key_.size() + 1 + name.size());
  path.append(key_).append(key_.empty() ? "" : ".").append(name);
  return child(value, std::move(path));
}

void JsonView::expect(bool as_wanted, std::string_view wanted) const {
  if (as_wanted) return;
  if (!present()) reject("is missing");
  const char* number = is_integer() ? "integer" : "float";
  reject(fmt::format("must be {}, but its type is {}", wanted,
                     is_number() ? number : value_->type_name()));
}

}  // namespace qc
