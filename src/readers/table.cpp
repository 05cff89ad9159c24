#include "readers/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "core/error.h"
#include "core/lists.h"
#include "core/text.h"

namespace kvcontract {

void refuse_at(const Value& value, const std::string& cause) {
  throw InputError(value.origin_or(), cause);
}

const Value& require_type(const Value& value, Value::Type type) {
  if (value.is(type)) return value;  // NOLINT(bugprone-return-const-ref-from-parameter)
  refuse_at(value, fmt::format("`{}` is {}, but must be {}",
                               value.origin() != nullptr ? value.origin()->key : "this",
                               describe(value.type()), describe(type)));
}

Table::Table(Value value) : value_(value.is_known() ? std::move(value) : Value::Map{}) {
  require_type(value_, Value::Type::map);
}

void Table::allow(const std::vector<std::string>& keys) const {
  for (const auto& [key, member] : value_.map()) {
    if (contains(keys, key)) continue;
    refuse_at(member, fmt::format("`{}` means nothing here{}", key, did_you_mean(key, keys)));
  }
}

const Value& Table::required(std::string_view key) const {
  if (!has(key)) refuse_at(value_, fmt::format("this table needs `{}`", key));
  return value_[key];
}

std::string Table::text(std::string_view key) const {
  return has(key) ? require_type(value_[key], Value::Type::text).text() : "";
}

bool Table::flag(std::string_view key) const {
  return has(key) && require_type(value_[key], Value::Type::boolean).boolean();
}

Value::List Table::items(std::string_view key, Value::Type type) const {
  if (!has(key)) return {};
  Value::List list =
      value_[key].is(Value::Type::list) ? value_[key].list() : Value::List{value_[key]};
  for (const Value& item : list) require_type(item, type);
  return list;
}

std::vector<std::string> Table::texts(std::string_view key) const {
  std::vector<std::string> list;
  for (const Value& item : items(key, Value::Type::text)) list.push_back(item.text());
  return list;
}

int Table::choice(std::string_view key, const std::vector<std::string>& choices) const {
  if (!has(key)) return 0;
  const auto found = std::find(choices.begin(), choices.end(), text(key));
  if (found == choices.end()) {
    refuse_at(value_[key], fmt::format("`{}` must be {}", key, listed(choices, "or", 16)));
  }
  return static_cast<int>(found - choices.begin());
}

std::vector<std::pair<std::string, Value>> Table::members(std::string_view key) const {
  if (!has(key)) return {};
  const Value& table = require_type(value_[key], Value::Type::map);
  // Inherited members come first, as the table's origin is in the file that first defined it.
  const auto place = [&](const auto& member) {
    const Origin& origin = *member.second.origin();
    return std::tuple(origin.file != table.origin()->file, std::string_view(origin.file),
                      origin.span->line, origin.span->first_byte);
  };
  std::vector<std::pair<std::string, Value>> list(table.map().begin(), table.map().end());
  std::sort(list.begin(), list.end(),
            [&](const auto& a, const auto& b) { return place(a) < place(b); });
  return list;
}

std::vector<std::pair<std::string, Value>> Table::entries(std::string_view key) const {
  auto list = members(key);
  std::erase_if(list, [](const auto& member) { return member.second == Value(false); });
  return list;
}

Table expanded(const Value& value, const char* main_key) {
  return Table(value.is(Value::Type::map) ? value
                                          : Value(Value::Map{{main_key, value}}).from(value));
}

}  // namespace kvcontract
