#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "core/value.h"

namespace kvcontract {

// The `schema` of every document that we write.
inline constexpr int json_schema = 1;

// Writes indented JSON with its keys in the order given. Bytes that are not UTF-8 are spelled out.
class JsonWriter {
 public:
  // What follows is this key's value.
  JsonWriter& key(std::string_view name);

  // Whatever JSON cannot hold, such as an unknown or an infinity, is null.
  void value(const Value& value);
  void unsigned_value(std::uint64_t number);
  void object(const std::function<void()>& members);
  void array(const std::function<void()>& items);

  template <class Items, class Write>
  void array_of(const Items& items, Write write) {
    array([&] {
      for (const auto& item : items) write(item);
    });
  }
  template <class Items>
  void array_of(const Items& items) {
    value(Value::List(items.begin(), items.end()));
  }

  std::string text() const;

 private:
  void begin_item();
  void container(char open, char close, const std::function<void()>& contents);

  std::string text_;
  std::size_t depth_ = 0;
  bool has_items_ = false;  // the innermost open object or array
  bool follows_key_ = false;
};

}  // namespace kvcontract
