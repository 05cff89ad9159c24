#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/value.h"

namespace kvcontract {

// The `schema` of every document that we write.
inline constexpr int json_schema = 1;

// Writes indented JSON with its keys in the order given. Bytes that are not UTF-8 are spelled out.
class JsonWriter {
 public:
  JsonWriter();
  ~JsonWriter();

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
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kvcontract
