// Typed access to the tables of a TOML file. Every mistake is an InputError at its place.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/value.h"

namespace kvcontract {

[[noreturn]] void refuse_at(const Value& value, const std::string& cause);

// Returns `value`, which must be of that type.
const Value& require_type(const Value& value, Value::Type type);

class Table {
 public:
  // `value` may be absent, for an empty table.
  explicit Table(Value value);

  // Refuses any other key, as it would be a typing mistake that changes verdicts.
  void allow(const std::vector<std::string>& keys) const;

  const Value& operator[](std::string_view key) const { return value_[key]; }
  bool has(std::string_view key) const { return value_[key].is_known(); }
  const Value& required(std::string_view key) const;

  std::string text(std::string_view key) const;  // empty if absent
  bool flag(std::string_view key) const;
  // A list, of which one item may be written bare.
  Value::List items(std::string_view key, Value::Type type) const;
  std::vector<std::string> texts(std::string_view key) const;
  // The position of the key's text among `choices`; 0 if absent.
  int choice(std::string_view key, const std::vector<std::string>& choices) const;

  // The members of the table at `key`, in the order in which they were written.
  std::vector<std::pair<std::string, Value>> members(std::string_view key) const;
  // The same, less those that were removed by being set to false.
  std::vector<std::pair<std::string, Value>> entries(std::string_view key) const;

 private:
  Value value_;
};

// Where a table has one main key, its value may stand for the table.
Table expanded(const Value& value, const char* main_key);

}  // namespace kvcontract
