#include "readers/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <tuple>

#include "core/error.h"
#include "core/lists.h"
#include "core/text.h"

namespace kvcontract {
namespace {

std::span<const Value> items_of(const Value& value) {
  if (value.is(Value::Type::list)) return value.list();
  return {&value, value.is_known() ? 1U : 0U};
}

}  // namespace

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
  value_.for_each_member([&](std::string_view key, const Value& member) {
    if (contains(keys, key)) return;
    refuse_at(member, fmt::format("`{}` means nothing here{}", key, did_you_mean(key, keys)));
  });
}

const Value& Table::required(std::string_view key) const {
  if (!has(key)) refuse_at(value_, fmt::format("this table needs `{}`", key));
  return value_[key];
}

std::string Table::text(std::string_view key) const {
  const Value& value = value_[key];
  return value.is_known() ? require_type(value, Value::Type::text).text() : std::string();
}

bool Table::flag(std::string_view key) const {
  const Value& value = value_[key];
  return value.is_known() && require_type(value, Value::Type::boolean).boolean();
}

Value::List Table::items(std::string_view key, Value::Type type) const {
  const std::span<const Value> list = items_of(value_[key]);
  for (const Value& item : list) require_type(item, type);
  return {list.begin(), list.end()};
}

std::vector<std::string> Table::texts(std::string_view key) const {
  const std::span<const Value> items = items_of(value_[key]);
  std::vector<std::string> list;
  list.reserve(items.size());
  for (const Value& item : items) list.push_back(require_type(item, Value::Type::text).text());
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
  using Place = std::tuple<bool, std::string_view, std::int64_t, std::size_t>;
  struct Member {
    Place place;
    std::string_view name;
    const Value* value;
  };
  std::vector<Member> all;
  table.for_each_member([&](std::string_view name, const Value& member) {
    const auto [file, line, first_byte] = member.written_at();
    all.push_back({{file != table.origin()->file, file, line, first_byte}, name, &member});
  });
  std::ranges::stable_sort(all, {}, &Member::place);
  std::vector<std::pair<std::string, Value>> list;
  list.reserve(all.size());
  for (const Member& member : all) list.emplace_back(member.name, *member.value);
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
