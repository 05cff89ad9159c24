#include "core/value.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <stdexcept>

#include "core/text.h"

namespace kvcontract {

template <class Part>
void Value::share(Type type, Part&& contents) {
  fields_.contents.shared = new Shared<Part>{{}, std::forward<Part>(contents)};
  fields_.shares_contents = true;
  fields_.type = type;
}

Value::Value(std::string text) { share(Type::text, std::move(text)); }
Value::Value(List list) { share(Type::list, std::move(list)); }
Value::Value(Map map) { share(Type::map, std::move(map)); }

void Value::release() const {
  if (fields_.shares_origin && --fields_.origin.shared->owner_count == 0)
    delete fields_.origin.shared;
  if (!fields_.shares_contents || --fields_.contents.shared->owner_count != 0) return;
  const Counted* contents = fields_.contents.shared;
  if (is(Type::text)) {
    delete static_cast<const Shared<std::string>*>(contents);
  } else if (is(Type::list)) {
    delete static_cast<const Shared<List>*>(contents);
  } else {
    delete static_cast<const Shared<Map>*>(contents);
  }
}

Value Value::without_origin() const {
  Value copy(type(), 0);
  copy.fields_.contents = fields_.contents;
  copy.fields_.shares_contents = fields_.shares_contents;
  if (fields_.shares_contents) ++fields_.contents.shared->owner_count;
  return copy;
}

Value Value::deferred(Type type, const DeferredValue& source) {
  Value value = Value(type, 0).from_deferred(source);
  value.fields_.contents.deferred = &source;
  return value;
}

Value Value::from_deferred(const DeferredValue& source) const {
  Value copy = without_origin();
  copy.fields_.origin.deferred = &source;
  return copy;
}

Value Value::from(Origin origin) const {
  Value copy = without_origin();
  copy.fields_.origin.shared = new Shared<Origin>{{}, std::move(origin)};
  copy.fields_.shares_origin = true;
  return copy;
}

Value Value::from(const Value& source) const {
  Value copy = without_origin();
  copy.fields_.origin = source.fields_.origin;
  copy.fields_.shares_origin = source.fields_.shares_origin;
  if (copy.fields_.shares_origin) ++copy.fields_.origin.shared->owner_count;
  return copy;
}

void Value::throw_for_not_being(Type wanted) const {
  throw std::logic_error(fmt::format("{} was read as {}", describe(type()), describe(wanted)));
}

const Value& Value::operator[](std::string_view key) const {
  static const Value absent;
  if (!is(Type::map)) return absent;
  if (!fields_.shares_contents) {
    const Value* member = fields_.contents.deferred->member(key);
    return member != nullptr ? *member : absent;
  }
  const Map& members = map();
  const auto found = members.find(key);
  return found == members.end() ? absent : found->second;
}

void Value::for_each_member(const MemberVisitor& visit) const {
  if (is(Type::map) && !fields_.shares_contents)
    return fields_.contents.deferred->for_each_member(visit);
  for (const auto& [name, member] : map()) visit(name, member);
}

WrittenAt Value::written_at() const {
  if (!fields_.shares_origin) return fields_.origin.deferred->written_at();
  return {origin()->file, origin()->span->line, origin()->span->first_byte};
}

bool Value::operator==(const Value& other) const {
  if (type() != other.type()) return is_number() && other.is_number() && real() == other.real();
  const auto is_same = [](const auto& a, const auto& b) { return &a == &b || a == b; };
  switch (type()) {
    case Type::real:
      return real() == other.real() || (std::isnan(real()) && std::isnan(other.real()));
    case Type::text:
      return is_same(text(), other.text());
    case Type::list:
      return is_same(list(), other.list());
    case Type::map:
      return is_same(map(), other.map());
    default:
      return fields_.contents.bits == other.fields_.contents.bits;
  }
}

std::string Value::literal() const {
  std::vector<std::string> items;
  switch (type()) {
    case Type::absent:
      return "absent";
    case Type::null:
      return "null";
    case Type::unknown:
      return "?";
    case Type::boolean:
      return boolean() ? "true" : "false";
    case Type::integer:
      return std::to_string(integer());
    case Type::real:
      return fmt::format("{}", real());
    case Type::text:
      return '"' + text() + '"';
    case Type::list:
      for (const Value& item : list()) items.push_back(item.literal());
      return '[' + join(items, ", ") + ']';
    case Type::map:
      for (const auto& [key, item] : map()) items.push_back(key + ": " + item.literal());
      return '{' + join(items, ", ") + '}';
    default:
      return '[' + counted(unread_length(), "item") + ']';
  }
}

std::string Value::plain() const { return is(Type::text) ? text() : literal(); }

std::string_view describe(Value::Type type) {
  constexpr std::array names{"absent",   "null",     "unknown", "true or false", "an integer",
                             "a number", "a string", "a list",  "a map",         "a long list"};
  return names[static_cast<std::size_t>(type)];
}

std::optional<std::int64_t> whole_number(const Value& value) {
  if (value.is(Value::Type::integer)) return value.integer();
  if (!value.is(Value::Type::real) || !(std::abs(value.real()) < 0x1p53)) return std::nullopt;
  if (value.real() != std::floor(value.real())) return std::nullopt;
  return static_cast<std::int64_t>(value.real());
}

Value merged(const Value& base, const Value& over) {
  if (!base.is(Value::Type::map) || !over.is(Value::Type::map)) return over;
  Value::Map members = base.map();
  over.for_each_member([&](std::string_view name, const Value& member) {
    Value& slot = members[std::string(name)];
    slot = merged(slot, member);
  });
  // The base's place keeps an amended entry where it was in the order.
  return Value(std::move(members)).from(base);
}

}  // namespace kvcontract
