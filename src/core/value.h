#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/origin.h"

namespace kvcontract {

// What a file states or a contract computes, with its origin. Immutable and cheap to copy.
//
// Three kinds of nothing are kept apart. Absent: the file has no such key. Null: the key is there
// and says null. Unknown: there is a value, but no input states it.
class Value {
 public:
  using List = std::vector<Value>;
  using Map = std::map<std::string, Value, std::less<>>;
  enum class Type { absent, null, unknown, boolean, integer, real, text, list, map, unread_list };

  Value() = default;
  Value(bool boolean) : data_(boolean) {}
  Value(int integer) : data_(std::int64_t{integer}) {}
  Value(std::int64_t integer) : data_(integer) {}
  Value(double real) : data_(real) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::string text) : data_(std::make_shared<const std::string>(std::move(text))) {}
  Value(List list) : data_(std::make_shared<const List>(std::move(list))) {}
  Value(Map map) : data_(std::make_shared<const Map>(std::move(map))) {}

  static Value null() { return Value(Data(Null{})); }
  static Value unknown() { return Value(Data(Unknown{})); }
  // A long list of which only the length was read, such as a tokenizer's vocabulary.
  static Value unread_list(std::int64_t length) { return Value(Data(UnreadList{length})); }

  Type type() const { return static_cast<Type>(data_.index()); }
  bool is(Type expected) const { return type() == expected; }
  bool is_nothing() const { return is(Type::absent) || is(Type::null); }
  bool is_known() const { return !is(Type::absent) && !is(Type::unknown); }
  bool has_content() const { return is_known() && !is(Type::null); }
  bool is_number() const { return is(Type::integer) || is(Type::real); }
  bool is_true() const { return is(Type::boolean) && boolean(); }

  // Each of these needs a value of its type; real() also takes an integer.
  bool boolean() const { return std::get<bool>(data_); }
  std::int64_t integer() const { return std::get<std::int64_t>(data_); }
  double real() const;
  const std::string& text() const { return *std::get<Shared<std::string>>(data_); }
  const List& list() const { return *std::get<Shared<List>>(data_); }
  const Map& map() const { return *std::get<Shared<Map>>(data_); }
  std::int64_t unread_length() const { return std::get<UnreadList>(data_).length; }

  // Absent unless this is a map with that key.
  const Value& operator[](std::string_view key) const;

  // Null for a value that was computed.
  const Origin* origin() const { return origin_.get(); }
  // Whether the user wrote it, so that it is no default and was not derived.
  bool is_users() const { return origin_ && origin_->rule.empty(); }
  Origin origin_or(const Origin& fallback = {}) const { return origin_ ? *origin_ : fallback; }
  Value from(Origin origin) const;
  Value from(const Value& source) const;

  // Compares contents and not origins; 2 equals 2.0.
  bool operator==(const Value& other) const;

  std::string literal() const;  // as a config would spell it: "\"f16\"", "[1, 4]"
  std::string plain() const;    // the same, but a string has no quotes

 private:
  struct Null {};
  struct Unknown {};
  struct UnreadList {
    std::int64_t length;
  };
  template <class T>
  using Shared = std::shared_ptr<const T>;
  // In the order of Type.
  using Data = std::variant<std::monostate, Null, Unknown, bool, std::int64_t, double,
                            Shared<std::string>, Shared<List>, Shared<Map>, UnreadList>;

  explicit Value(Data data) : data_(std::move(data)) {}

  Data data_;
  Shared<Origin> origin_;
};

// "an integer", "a string": for messages.
std::string_view describe(Value::Type type);

// False for nothing, false, zero and whatever is empty. Empty for an unknown.
std::optional<bool> truth_of(const Value& value);

// 4 for 4 and for 4.0.
std::optional<std::int64_t> whole_number(const Value& value);

// `over` laid on `base`: maps are merged key by key, and anything else is replaced.
Value merged(const Value& base, const Value& over);

}  // namespace kvcontract
