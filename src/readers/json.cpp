#include "readers/json.h"

#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/utf8.h"
#include "readers/formats.h"
#include "readers/limits.h"
#include "readers/safetensors.h"

namespace kvcontract {
namespace {

// Turns ascending byte offsets into origins, in one pass over the text.
class JsonPlaces {
 public:
  JsonPlaces(std::string_view text, const std::string& file, const JsonOptions& options)
      : text_(text), file_(file), base_offset_(options.byte_offset) {}

  Origin origin(std::size_t first, std::size_t last, std::string key) {
    Origin origin{.file = file_, .key = std::move(key)};
    if (base_offset_) {
      origin.byte_offset = *base_offset_ + first;
      return origin;
    }
    if (!line_text_ || first > line_end_) move_to_line_of(first);
    const std::size_t first_byte = std::min(first - line_start_, line_text_->size());
    const std::size_t last_byte = std::min(last - line_start_, line_text_->size());
    origin.span = {line_text_, line_, first_byte, last_byte - first_byte};
    return origin;
  }

  // Makes the span reach `last`, if that is on its line.
  void extend(TextSpan& span, std::size_t last) const {
    if (span.line != line_ || last > line_end_) return;
    span.byte_count = last - line_start_ - span.first_byte;
  }

 private:
  void move_to_line_of(std::size_t offset) {
    while ((line_end_ = std::min(text_.find('\n', line_start_), text_.size())) < offset) {
      line_start_ = line_end_ + 1;
      ++line_;
    }
    std::string_view line = text_.substr(line_start_, line_end_ - line_start_);
    if (line.ends_with('\r')) line.remove_suffix(1);
    line_text_ = std::make_shared<std::string>(line);
  }

  std::string_view text_;
  const std::string& file_;
  std::optional<std::uint64_t> base_offset_;
  std::int64_t line_ = 1;
  std::size_t line_start_ = 0;
  std::size_t line_end_ = 0;
  std::shared_ptr<const std::string> line_text_;
};

// Builds values from RapidJSON's events. Each event comes just after its token was consumed.
class JsonBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonBuilder> {
 public:
  JsonBuilder(std::string_view text, const rapidjson::MemoryStream& stream, JsonPlaces& places,
              const JsonOptions& options)
      : text_(text), stream_(stream), places_(places), options_(options) {}

  bool Null() { return scalar(Value::null()); }
  bool Bool(bool value) { return scalar(value); }
  bool Int(int value) { return scalar(value); }
  bool Uint(unsigned value) { return Int64(value); }
  bool Int64(std::int64_t value) { return scalar(value); }
  bool Double(double value) { return scalar(value); }
  bool Uint64(std::uint64_t value) {
    return value <= std::numeric_limits<std::int64_t>::max()
               ? Int64(static_cast<std::int64_t>(value))
               : Double(static_cast<double>(value));
  }
  bool String(const char* text, rapidjson::SizeType length, bool /*copy*/) {
    const std::string_view start = std::string_view(text, length).substr(0, limits::name_bytes);
    return scalar(keeping() ? Value(std::string(start)) : Value());
  }
  bool Key(const char* text, rapidjson::SizeType length, bool /*copy*/) {
    if (keeping()) {
      if (length > limits::name_bytes) refuse_past("a key's bytes", limits::name_bytes);
      if ((key_bytes_ += length) > limits::kept_text_bytes)
        refuse_past("the bytes of keys", limits::kept_text_bytes);
      open_.back().key.assign(text, length);
    }
    token_end_ = stream_.Tell();
    return true;
  }
  bool StartObject() { return start(true); }
  bool StartArray() { return start(false); }
  bool EndObject(rapidjson::SizeType /*count*/) { return finish(); }
  bool EndArray(rapidjson::SizeType /*count*/) { return finish(); }

  const Value& root() const { return root_; }

 private:
  struct Container {
    bool is_map = false;
    bool kept = false;
    bool is_table = false;
    bool in_table = false;  // a member of the table, or inside one
    Origin origin;
    std::uint64_t member_count = 0;
    std::string key;  // of the member being read
    Value::Map map;
    Value::List list;
  };

  bool keeping() const {
    if (open_.empty()) return true;
    const Container& parent = open_.back();
    return parent.kept && (parent.is_table || parent.member_count < limits::kept_members);
  }

  bool placing() const { return open_.empty() || !open_.back().in_table; }

  std::string next_key() const {
    if (open_.empty()) return {};
    const Container& parent = open_.back();
    const std::string path = parent.origin.key.substr(0, limits::parent_key_bytes);
    if (!parent.is_map) return fmt::format("{}[{}]", path, parent.member_count);
    return path.empty() ? parent.key : path + '.' + parent.key;
  }

  Origin token_origin() {
    const std::size_t first = text_.find_first_not_of(" \t\r\n,:", token_end_);
    return places_.origin(first, stream_.Tell(), next_key());
  }

  void count_value(bool kept) {
    if (++value_count_ > limits::json_values) refuse_past("values", limits::json_values);
    if (kept && ++kept_count_ > limits::values) refuse_past("values", limits::values);
  }

  [[noreturn]] void refuse_past(std::string_view things, std::uint64_t limit) {
    const std::string cause = fmt::format("{} pass the limit of {}", things, limit);
    if (options_.byte_offset) throw InputError(token_origin(), cause);
    throw ForeignFile(token_origin().file, cause,
                      ForeignFile::Holds::nothing);  // a log or a data set
  }

  bool scalar(const Value& value) {
    const bool kept = keeping();
    count_value(kept);
    if (!kept) return pass_over();
    return add(placing() ? value.from(token_origin()) : value);
  }

  bool pass_over() {
    token_end_ = stream_.Tell();
    ++open_.back().member_count;
    return true;
  }

  bool start(bool is_map) {
    if (open_.size() == limits::nesting) {
      throw InputError(token_origin(),
                       fmt::format("nesting passes the limit of {} levels", limits::nesting));
    }
    Container opened{.is_map = is_map, .kept = keeping()};
    count_value(opened.kept);
    if (opened.kept) {
      if (placing()) opened.origin = token_origin();
      opened.in_table = !placing() || (!open_.empty() && open_.back().is_table);
      opened.is_table = is_map && options_.take && !opened.in_table &&
                        open_.size() == (options_.table_key.empty() ? 0 : 1) &&
                        opened.origin.key == options_.table_key;
      if (opened.is_table) count_before_table_ = kept_count_;
    }
    open_.push_back(std::move(opened));
    token_end_ = stream_.Tell();
    return true;
  }

  bool finish() {
    Container done = std::move(open_.back());
    open_.pop_back();
    if (!done.kept) return pass_over();
    if (done.origin.span) places_.extend(*done.origin.span, stream_.Tell());
    const Value value = done.member_count > limits::kept_members && !done.is_table
                            ? Value::unread_list(static_cast<std::int64_t>(done.member_count))
                        : done.is_map ? Value(std::move(done.map))
                                      : Value(std::move(done.list));
    return add(placing() ? value.from(std::exchange(done.origin, {})) : value);
  }

  bool add(const Value& value) {
    token_end_ = stream_.Tell();
    if (open_.empty()) {
      root_ = value;
      return true;
    }
    Container& parent = open_.back();
    if (parent.is_table) {
      options_.take(value);
      kept_count_ = count_before_table_;
    } else if (parent.is_map) {
      add_member(parent, value);
    } else {
      parent.list.push_back(value);
    }
    ++parent.member_count;
    return true;
  }

  void add_member(Container& parent, const Value& value) {
    const auto [member, added] = parent.map.try_emplace(parent.key, value);
    if (added || member->second == value) return;
    if (!placing()) {
      throw InputError(places_.origin(stream_.Tell() - 1, stream_.Tell(), ""),
                       fmt::format("`{}` is given twice with different values", parent.key));
    }
    throw InputError(*value.origin(),
                     fmt::format("`{}` is given twice with different values, here and at {}",
                                 value.origin()->key, member->second.origin()->place()));
  }

  std::string_view text_;
  const rapidjson::MemoryStream& stream_;
  JsonPlaces& places_;
  const JsonOptions& options_;
  std::uint64_t count_before_table_ = 0;
  std::uint64_t value_count_ = 0;
  std::uint64_t kept_count_ = 0;
  std::uint64_t key_bytes_ = 0;
  std::size_t token_end_ = 0;
  std::vector<Container> open_;
  Value root_;
};

std::string syntax_cause(const rapidjson::ParseResult& result, std::string_view text) {
  const std::string_view rest = text.substr(result.Offset());
  if (rest.empty()) return "the JSON ends before it is complete; was the file cut short?";
  if (rest.starts_with("//") || rest.starts_with("/*") || rest.starts_with('#')) {
    return "JSON has no comments";
  }
  const std::size_t before = text.substr(0, result.Offset()).find_last_not_of(" \t\r\n");
  if ((rest[0] == '}' || rest[0] == ']') && before != std::string::npos && text[before] == ',') {
    return "JSON allows no comma before a closing bracket";
  }
  if (before == std::string::npos) {
    return fmt::format("this is not JSON: it starts with \"{}\"", printable(rest.substr(0, 40)));
  }
  std::string cause = rapidjson::GetParseError_En(result.Code());
  cause[0] = static_cast<char>(std::tolower(cause[0]));
  cause.pop_back();
  return "not valid JSON: " + cause;
}

}  // namespace

Value parse_json(const std::string& text, const std::string& file, const JsonOptions& options) {
  constexpr unsigned flags = rapidjson::kParseNanAndInfFlag;
  rapidjson::MemoryStream stream(text.data(), text.size());
  JsonPlaces places(text, file, options);
  JsonBuilder builder(text, stream, places, options);
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<flags>(stream, builder);
  if (result.IsError()) {
    throw InputError(places.origin(result.Offset(), result.Offset() + 1, ""),
                     syntax_cause(result, text));
  }
  // RapidJSON takes a zero byte for the end.
  if (const std::size_t rest = text.find_first_not_of('\0', stream.Tell());
      rest != std::string::npos)
    throw InputError(places.origin(rest, rest + 1, ""), "not valid JSON: more follows its end");
  return builder.root();
}

Document read_json(const Input& input) {
  if (input.size() > limits::json_bytes) {
    // No config is this large, so in a folder it is a data set.
    throw ForeignFile(
        input.name(),
        fmt::format("has {} bytes; the limit for JSON is {}", input.size(), limits::json_bytes),
        ForeignFile::Holds::nothing);
  }
  std::string text = input.read_up_to(0, input.size());
  text.erase(0, text.size() - without_byte_order_mark(text).size());
  ShardIndex index;
  const Value keys = parse_json(
      text, input.name(),
      {.table_key = "weight_map", .take = [&](const Value& shard) { index.add(shard); }});
  return {.path = input.name(),
          .format = index.shards().empty() ? "json" : "safetensors",
          .keys = keys,
          .other_parts = index.shards()};
}

}  // namespace kvcontract
