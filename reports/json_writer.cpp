#include "reports/json_writer.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "core/utf8.h"

namespace kvcontract {
namespace {

// Only what is hard to spell goes through nlohmann/json, as it cannot keep a shape on one line.
void append_text(std::string_view text, std::string& json) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) {
    json.append(1, '"').append(text) += '"';
  } else {
    json += nlohmann::json(valid_utf8(text)).dump();
  }
}

void append_scalar(const Value& value, std::string& json) {
  if (value.is(Value::Type::text)) {
    append_text(value.text(), json);
  } else if (value.is(Value::Type::real)) {
    json += nlohmann::json(value.real()).dump();
  } else {
    json +=
        value.is(Value::Type::boolean) || value.is(Value::Type::integer) ? value.literal() : "null";
  }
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
  append_text(name, text_);
  text_ += ": ";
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
    append_scalar(value, text_);
  } else if (std::ranges::any_of(value.list(), is_json_container)) {
    array_of(value.list(), [&](const Value& item) { this->value(item); });
  } else {
    begin_item();
    text_ += '[';
    for (const Value& item : value.list()) {
      if (&item != value.list().data()) text_ += ", ";
      append_scalar(item, text_);
    }
    text_ += ']';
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
  text.reserve(text_.size() + 1);
  std::size_t copied = 0;
  for (std::size_t at = 0; (at = text_.find('[', at)) != std::string::npos; ++at) {
    if (!opens_log_command(std::string_view(text_).substr(0, at))) continue;
    text.append(text_, copied, at - copied) += "\\u005b";
    copied = at + 1;
  }
  text.append(text_, copied) += '\n';
  return text;
}

}  // namespace kvcontract
