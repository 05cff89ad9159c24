#include "readers/gguf.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <unordered_set>
#include <utility>

#include "core/checked.h"
#include "core/dtype.h"
#include "core/error.h"
#include "readers/cursor.h"
#include "readers/dotted_keys.h"
#include "readers/limits.h"
#include "readers/part_name.h"

namespace kvcontract {
namespace {

enum class GgufType : std::uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64
};

// The fewest bytes that a value of each type takes.
constexpr std::array<std::uint64_t, 13> least_value_bytes{1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};
constexpr std::array<std::string_view, 13> gguf_type_names{
    "u8", "i8", "u16", "i16", "u32", "i32", "f32", "bool", "str", "arr", "u64", "i64", "f64"};
constexpr std::uint64_t least_key_bytes = 8 + 4 + 1;
constexpr std::uint64_t least_tensor_bytes = 8 + 4 + 4 + 8;
constexpr std::uint32_t most_tensor_axes = 4;

class GgufReader {
 public:
  explicit GgufReader(const Input& input) : input_(input), cursor_(input) {}

  Document read() {
    read_version();
    const std::uint64_t tensor_count =
        cursor_.count(least_tensor_bytes, limits::weights, "tensors");
    const std::uint64_t key_count = cursor_.count(least_key_bytes, limits::keys, "keys");
    Value::Map keys;
    if (is_big_endian_) keys["gguf.byte_order"] = Value("big").from(input_.at(4));
    for (std::uint64_t index = 0; index < key_count; ++index) read_key(keys);

    Document document{.path = input_.name(), .format = "gguf"};
    for (std::uint64_t index = 0; index < tensor_count; ++index) {
      document.weights.push_back(read_tensor());
    }
    document.keys = nest_dotted_keys(keys, input_.name());
    if (tensor_count > 0) input_.note_if_cut(data_start(document.keys) + data_bytes_, document);
    require_name_of_part(document.keys["split"]["count"]);
    return document;
  }

 private:
  void read_version() {
    cursor_.skip(4, "the magic number");
    auto version = cursor_.number<std::uint32_t>("the version");
    if ((version & 0xFFFF) == 0) {  // the format's only sign of byte order
      is_big_endian_ = true;
      cursor_.set_byte_order(std::endian::big);
      version = __builtin_bswap32(version);
    }
    if (version == 1) {
      cursor_.fail(4,
                   "this is GGUF version 1, which runtimes no longer read either; convert "
                   "the model again");
    }
    if (version != 2 && version != 3) {
      cursor_.fail(4, fmt::format("this is GGUF version {}; versions 2 and 3 are known", version));
    }
  }

  void require_header_within_limit() const {
    if (cursor_.offset() <= limits::gguf_header_bytes) return;
    cursor_.fail(cursor_.offset(),
                 fmt::format("the header passes the limit of {} bytes", limits::gguf_header_bytes));
  }

  std::string read_text(std::uint64_t byte_count, std::string_view what) {
    std::string text = cursor_.text(byte_count, limits::name_bytes, what);
    text_bytes_ += byte_count;
    if (text_bytes_ > limits::kept_text_bytes) {
      cursor_.fail(cursor_.offset(), fmt::format("names and strings pass the limit of {} bytes",
                                                 limits::kept_text_bytes));
    }
    return text;
  }

  std::string read_name(std::string_view what) {
    return read_text(cursor_.number<std::uint64_t>(what), what);
  }

  void skip(std::uint64_t byte_count, std::string_view what) {
    cursor_.skip(byte_count, what);
    require_header_within_limit();
  }

  GgufType read_type() {
    const std::uint64_t offset = cursor_.offset();
    const auto type = cursor_.number<std::uint32_t>("a value's type");
    if (type >= least_value_bytes.size()) {
      cursor_.fail(offset, fmt::format("`{}` has the unknown value type {}", key_, type));
    }
    return static_cast<GgufType>(type);
  }

  void read_key(Value::Map& keys) {
    key_ = read_name("a key");
    const GgufType type = read_type();
    const Value value = read_value(type, key_, 0);
    if (value.is(Value::Type::integer) && type != GgufType::u32) {
      const std::string type_name(gguf_type_names[static_cast<std::size_t>(type)]);
      keys["gguf.types." + key_] = Value(type_name).from(value);
    }
    const auto [earlier, added] = keys.try_emplace(key_, value);
    if (!added && earlier->second != value) {
      throw InputError(*value.origin(),
                       fmt::format("`{}` is given twice with different values", key_));
    }
  }

  Value read_value(GgufType type, std::string key, std::uint64_t depth) {
    Origin origin = input_.at(cursor_.offset());
    origin.key = std::move(key);
    if (++kept_count_ > limits::values) {
      throw InputError(origin, fmt::format("values pass the limit of {}", limits::values));
    }
    const Value value = type == GgufType::array ? read_array(origin.key, depth) : read_scalar(type);
    return value.from(std::move(origin));
  }

  template <class Number>
  Value read_number() {
    const auto number = cursor_.number<Number>("a value");
    if constexpr (std::is_integral_v<Number>) {
      if (std::in_range<std::int64_t>(number)) return static_cast<std::int64_t>(number);
    }
    return static_cast<double>(number);
  }

  Value read_scalar(GgufType type) {
    switch (type) {
      case GgufType::u8:
        return read_number<std::uint8_t>();
      case GgufType::i8:
        return read_number<std::int8_t>();
      case GgufType::u16:
        return read_number<std::uint16_t>();
      case GgufType::i16:
        return read_number<std::int16_t>();
      case GgufType::u32:
        return read_number<std::uint32_t>();
      case GgufType::i32:
        return read_number<std::int32_t>();
      case GgufType::u64:
        return read_number<std::uint64_t>();
      case GgufType::i64:
        return read_number<std::int64_t>();
      case GgufType::f32:
        return read_number<float>();
      case GgufType::f64:
        return read_number<double>();
      case GgufType::boolean:
        return cursor_.number<std::uint8_t>("a value") != 0;
      default:
        return read_string();
    }
  }

  // Chat templates and whole tokenizers are stored as strings; no contract reads those.
  Value read_string() {
    const auto length = cursor_.number<std::uint64_t>("a string's length");
    if (length <= limits::name_bytes) return read_text(length, "a string");
    skip(length, "a string");
    return Value::unknown();
  }

  Value read_array(const std::string& key, std::uint64_t depth) {
    if (depth == limits::nesting) {
      cursor_.fail(cursor_.offset(),
                   fmt::format("nesting passes the limit of {} levels", limits::nesting));
    }
    const GgufType type = read_type();
    const std::uint64_t item_bytes = least_value_bytes[static_cast<std::size_t>(type)];
    const std::uint64_t length = cursor_.count(item_bytes, limits::gguf_header_bytes / item_bytes,
                                               fmt::format("items in `{}`", key_));
    if (length <= limits::kept_members || type == GgufType::array) {
      Value::List items;
      for (std::uint64_t index = 0; index < length; ++index) {
        items.push_back(
            read_value(type, fmt::format("{}[{}]", key.substr(0, limits::parent_key_bytes), index),
                       depth + 1));
      }
      return items;
    }
    if (type == GgufType::string) {
      for (std::uint64_t index = 0; index < length; ++index) {
        // The last goes the slow way, which checks the limit on the header.
        index += cursor_.skip_buffered_strings(length - index - 1);
        skip(cursor_.number<std::uint64_t>("a string's length"), "a string");
      }
    } else {
      skip(length * item_bytes, "an array");
    }
    return Value::unread_list(static_cast<std::int64_t>(length));
  }

  Weight read_tensor() {
    Weight weight{.origin = input_.at(cursor_.offset())};
    weight.origin.key = weight.name = read_name("a tensor's name");
    const auto refuse = [&](const std::string& cause) {
      throw InputError(weight.origin, fmt::format("the tensor `{}` {}", weight.name, cause));
    };
    if (!tensor_names_.insert(weight.name).second) refuse("is listed twice");
    const auto axis_count = cursor_.number<std::uint32_t>("a tensor's rank");
    if (axis_count > most_tensor_axes) refuse(fmt::format("claims {} axes", axis_count));
    while (weight.shape.size() < axis_count) {
      const auto size = cursor_.number<std::int64_t>("a tensor's size");
      if (size < 0) refuse("has a size past 2^63");
      weight.shape.insert(weight.shape.begin(), size);
    }
    const Dtype* dtype = find_ggml_dtype(cursor_.number<std::uint32_t>("a tensor's type"));
    const auto offset = cursor_.number<std::int64_t>("a tensor's offset");

    Size bytes = element_count(weight.shape);
    if (bytes) bytes = dtype != nullptr ? dtype->bytes_for(*bytes) : 0;
    const Size end = bytes && offset >= 0 ? checked_add(offset, *bytes) : std::nullopt;
    if (!end) refuse(fmt::format("of shape {} would end past 2^63 bytes", to_string(weight.shape)));
    data_bytes_ = std::max<std::uint64_t>(data_bytes_, *end);
    if (dtype == nullptr) return weight;

    weight.dtype = dtype->name;
    const std::int64_t row_values = axis_count > 0 ? *weight.shape.back() : 1;
    if (row_values % dtype->block_values != 0) {
      refuse(fmt::format("has rows of {} values, but {} stores blocks of {}", row_values,
                         dtype->name, dtype->block_values));
    }
    return weight;
  }

  std::uint64_t data_start(const Value& keys) const {
    std::int64_t alignment = 32;
    if (const Value& stated = keys["general"]["alignment"]; !stated.is_nothing()) {
      alignment = stated.is(Value::Type::integer) ? stated.integer() : 0;
      if (alignment <= 0 || !std::in_range<std::uint32_t>(alignment)) {
        throw InputError(*stated.origin(), "`general.alignment` must be a positive 32-bit count");
      }
    }
    return ceil_div(static_cast<std::int64_t>(cursor_.offset()), alignment) * alignment;
  }

  void require_name_of_part(const Value& split_count) const {
    if (!split_count.is(Value::Type::integer) || split_count.integer() <= 1) return;
    const std::optional<PartName> name = parse_part_name(input_.name());
    if (name && name->total == split_count.integer()) return;
    throw InputError(*split_count.origin(),
                     fmt::format("this is one of {0} parts, but the others cannot be found unless "
                                 "it is named like `NAME-00001-of-{0:05}.gguf`",
                                 split_count.integer()));
  }

  const Input& input_;
  Cursor cursor_;
  bool is_big_endian_ = false;
  std::string key_;  // the one being read
  std::uint64_t kept_count_ = 0;
  std::uint64_t text_bytes_ = 0;
  std::uint64_t data_bytes_ = 0;
  std::unordered_set<std::string> tensor_names_;
};

}  // namespace

Document read_gguf(const Input& input) { return GgufReader(input).read(); }

}  // namespace kvcontract
