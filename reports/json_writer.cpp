#include "reports/json_writer.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "core/utf8.h"

namespace kvcontract {
namespace {

// Only scalars go through nlohmann/json, as it cannot keep a shape on one line.
std::string scalar_json(const Value& value) {
  if (value.is(Value::Type::boolean)) return nlohmann::json(value.boolean()).dump();
  if (value.is(Value::Type::integer)) return nlohmann::json(value.integer()).dump();
  if (value.is(Value::Type::real)) return nlohmann::json(value.real()).dump();
  if (value.is(Value::Type::text)) return nlohmann::json(valid_utf8(value.text())).dump();
  return "null";
}

bool is_json_container(const Value& value) {
  return value.is(Value::Type::map) || value.is(Value::Type::list);
}

}  // namespace

void JsonWriter::begin_item() {
  if (std::exchange(follows_key_, false) || depth_ == 0) return;
  text_ += std::exchange(has_items_, true) ? ",\n" : "\n";
  text_.append(2 * depth_, ' ');
}

void JsonWriter::container(char open, char close, const std::function<void()>& contents) {
  begin_item();
  text_ += open;
  has_items_ = false;
  ++depth_;
  contents();
  --depth_;
  if (std::exchange(has_items_, true)) text_.append("\n").append(2 * depth_, ' ');
  text_ += close;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  begin_item();
  text_ += scalar_json(std::string(name)) + ": ";
  follows_key_ = true;
  return *this;
}

void JsonWriter::value(const Value& value) {
  if (value.is(Value::Type::map)) {
    object([&] {
      for (const auto& [name, member] : value.map()) key(name).value(member);
    });
  } else if (!value.is(Value::Type::list)) {
    begin_item();
    text_ += scalar_json(value);
  } else if (std::ranges::any_of(value.list(), is_json_container)) {
    array_of(value.list(), [&](const Value& item) { this->value(item); });
  } else {
    std::vector<std::string> items;
    for (const Value& item : value.list()) items.push_back(scalar_json(item));
    begin_item();
    text_ += '[' + join(items, ", ") + ']';
  }
}

void JsonWriter::unsigned_value(std::uint64_t number) {
  begin_item();
  text_ += std::to_string(number);
}

void JsonWriter::object(const std::function<void()>& members) { container('{', '}', members); }
void JsonWriter::array(const std::function<void()>& items) { container('[', ']', items); }

std::string JsonWriter::text() const {
  std::string text;
  for (const char c : text_) {
    if (c == '[' && opens_log_command(text)) {
      text += "\\u005b";
    } else {
      text += c;
    }
  }
  return text + '\n';
}

}  // namespace kvcontract
