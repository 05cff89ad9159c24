#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/name_order.h"
#include "core/origin.h"

namespace kvcontract {

class Value;

using MemberVisitor = std::function<void(std::string_view name, const Value& member)>;

// Where a value starts in a text file.
struct WrittenAt {
  std::string_view file;
  std::int64_t line = 0;
  std::size_t first_byte = 0;
};

// The parts of a value that are made only if they are asked for. It outlives all such values.
class DeferredValue {
 public:
  virtual const Origin& origin() const = 0;
  virtual WrittenAt written_at() const = 0;
  // A std::string, a Value::List or a Value::Map, by the value's type.
  virtual const void* contents() const = 0;
  // Of a map, without making its contents.
  virtual const Value* member(std::string_view key) const = 0;  // null if it has no such key
  virtual void for_each_member(const MemberVisitor& visit) const = 0;

 protected:
  ~DeferredValue() = default;
};

// What a file states or a contract computes, with its origin. Immutable and cheap to copy.
//
// Three kinds of nothing are kept apart. Absent: the file has no such key. Null: the key is there
// and says null. Unknown: there is a value, but no input states it.
class Value {
 public:
  using List = std::vector<Value>;
  using Map = std::map<std::string, Value, NameOrder>;
  enum class Type : std::uint8_t {
    absent,
    null,
    unknown,
    boolean,
    integer,
    real,
    text,
    list,
    map,
    unread_list
  };

  Value() = default;
  Value(bool boolean) : Value(Type::boolean, boolean ? 1 : 0) {}
  Value(int integer) : Value(Type::integer, integer) {}
  Value(std::int64_t integer) : Value(Type::integer, integer) {}
  Value(double real) : Value(Type::real, std::bit_cast<std::int64_t>(real)) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::string text);
  Value(List list);
  Value(Map map);

  Value(const Value& other) : fields_(other.fields_) {
    if (fields_.shares_contents) ++fields_.contents.shared->owner_count;
    if (fields_.shares_origin) ++fields_.origin.shared->owner_count;
  }
  Value(Value&& other) noexcept : fields_(std::exchange(other.fields_, {})) {}
  Value& operator=(Value other) noexcept {
    std::swap(fields_, other.fields_);
    return *this;
  }
  ~Value() {
    if (fields_.shares_contents || fields_.shares_origin) release();
  }

  static Value null() { return {Type::null, 0}; }
  static Value unknown() { return {Type::unknown, 0}; }
  // A long list of which only the length was read, such as a tokenizer's vocabulary.
  static Value unread_list(std::int64_t length) { return {Type::unread_list, length}; }
  // A text, list or map of a file, and any value at a place in a file.
  static Value deferred(Type type, const DeferredValue& source);
  Value from_deferred(const DeferredValue& source) const;

  Type type() const { return fields_.type; }
  bool is(Type expected) const { return type() == expected; }
  bool is_nothing() const { return is(Type::absent) || is(Type::null); }
  bool is_known() const { return !is(Type::absent) && !is(Type::unknown); }
  bool has_content() const { return is_known() && !is(Type::null); }
  bool is_number() const { return is(Type::integer) || is(Type::real); }
  bool is_container() const { return is(Type::list) || is(Type::map); }
  bool is_true() const { return is(Type::boolean) && boolean(); }

  // Each of these needs a value of its type; real() also takes an integer.
  bool boolean() const { return bits_of(Type::boolean) != 0; }
  std::int64_t integer() const { return bits_of(Type::integer); }
  double real() const {
    return is(Type::integer) ? static_cast<double>(integer())
                             : std::bit_cast<double>(bits_of(Type::real));
  }
  const std::string& text() const { return contents<std::string>(Type::text); }
  const List& list() const { return contents<List>(Type::list); }
  const Map& map() const { return contents<Map>(Type::map); }
  std::int64_t unread_length() const { return bits_of(Type::unread_list); }

  // Absent unless this is a map with that key.
  const Value& operator[](std::string_view key) const;
  // In the order of map(), which it spares a deferred value from making.
  void for_each_member(const MemberVisitor& visit) const;

  // Null for a value that was computed.
  const Origin* origin() const {
    if (fields_.shares_origin) return &fields_.origin.shared->part;
    return fields_.origin.deferred != nullptr ? &fields_.origin.deferred->origin() : nullptr;
  }
  // Whether the user wrote it, so that it is no default and was not derived.
  bool is_users() const {
    return fields_.shares_origin ? origin()->rule.empty() : fields_.origin.deferred != nullptr;
  }
  Origin origin_or(const Origin& fallback = {}) const {
    return origin() != nullptr ? *origin() : fallback;
  }
  WrittenAt written_at() const;  // its origin must have a span
  Value from(Origin origin) const;
  Value from(const Value& source) const;

  // Compares contents and not origins; 2 equals 2.0.
  bool operator==(const Value& other) const;

  std::string literal() const;  // as a config would spell it: "\"f16\"", "[1, 4]"
  std::string plain() const;    // the same, but a string has no quotes

 private:
  struct Counted {
    mutable std::atomic<std::size_t> owner_count = 1;
  };
  template <class Part>
  struct Shared : Counted {
    Part part;
  };

  // Values are copied all the time. With a std::shared_ptr for each part they were twice as large,
  // and a std::variant was slower still.
  struct Fields {
    Type type = Type::absent;
    bool shares_contents = false;
    bool shares_origin = false;
    union {
      std::int64_t bits;              // unless it is a text, list or map
      const Counted* shared;          // if `shares_contents`
      const DeferredValue* deferred;  // otherwise
    } contents{};
    union {
      const DeferredValue* deferred;  // null if it has none
      const Shared<Origin>* shared;   // if `shares_origin`
    } origin{};
  };

  Value(Type type, std::int64_t bits) {
    fields_.type = type;
    fields_.contents.bits = bits;
  }
  template <class Part>
  void share(Type type, Part&& contents);
  void release() const;
  Value without_origin() const;

  [[noreturn]] void throw_for_not_being(Type wanted) const;
  std::int64_t bits_of(Type wanted) const {
    if (!is(wanted)) throw_for_not_being(wanted);
    return fields_.contents.bits;
  }
  template <class Part>
  const Part& contents(Type wanted) const {
    if (!is(wanted)) throw_for_not_being(wanted);
    return fields_.shares_contents
               ? static_cast<const Shared<Part>*>(fields_.contents.shared)->part
               : *static_cast<const Part*>(fields_.contents.deferred->contents());
  }

  Fields fields_;
};

// "an integer", "a string": for messages.
std::string_view describe(Value::Type type);

// False for nothing, false, zero and whatever is empty. Empty for an unknown.
inline std::optional<bool> truth_of(const Value& value) {
  switch (value.type()) {
    case Value::Type::unknown:
      return std::nullopt;
    case Value::Type::boolean:
      return value.boolean();
    case Value::Type::integer:
    case Value::Type::real:
      return value.real() != 0;
    case Value::Type::text:
      return !value.text().empty();
    case Value::Type::list:
      return !value.list().empty();
    case Value::Type::map:
      return !value.map().empty();
    case Value::Type::unread_list:
      return value.unread_length() != 0;
    default:
      return false;
  }
}

// 4 for 4 and for 4.0.
std::optional<std::int64_t> whole_number(const Value& value);

// `over` laid on `base`: maps are merged key by key, and anything else is replaced.
Value merged(const Value& base, const Value& over);

}  // namespace kvcontract
