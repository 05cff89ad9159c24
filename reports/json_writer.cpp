#include "reports/json_writer.h"

#include <rapidjson/prettywriter.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <cmath>

#include "core/utf8.h"

namespace kvcontract {

struct JsonWriter::State {
  rapidjson::StringBuffer buffer;
  rapidjson::PrettyWriter<rapidjson::StringBuffer> writer{buffer};

  void string(std::string_view bytes) {
    const std::string text = valid_utf8(bytes);
    writer.String(text.data(), static_cast<rapidjson::SizeType>(text.size()));
  }
};

JsonWriter::JsonWriter() : state_(std::make_unique<State>()) { state_->writer.SetIndent(' ', 2); }
JsonWriter::~JsonWriter() = default;

JsonWriter& JsonWriter::key(std::string_view name) {
  state_->string(name);
  return *this;
}

void JsonWriter::value(const Value& value) {
  auto& writer = state_->writer;
  if (value.is(Value::Type::boolean)) {
    writer.Bool(value.boolean());
  } else if (value.is(Value::Type::integer)) {
    writer.Int64(value.integer());
  } else if (value.is(Value::Type::real) && std::isfinite(value.real())) {
    writer.Double(value.real());
  } else if (value.is(Value::Type::text)) {
    state_->string(value.text());
  } else if (value.is(Value::Type::list)) {
    // A shape reads best on one line.
    const bool is_flat = std::none_of(
        value.list().begin(), value.list().end(),
        [](const Value& item) { return item.is(Value::Type::map) || item.is(Value::Type::list); });
    writer.StartArray();
    if (is_flat) writer.SetFormatOptions(rapidjson::kFormatSingleLineArray);
    for (const Value& item : value.list()) this->value(item);
    writer.EndArray();
    writer.SetFormatOptions(rapidjson::kFormatDefault);
  } else if (value.is(Value::Type::map)) {
    object([&] {
      for (const auto& [name, member] : value.map()) key(name).value(member);
    });
  } else {
    writer.Null();
  }
}

void JsonWriter::unsigned_value(std::uint64_t number) { state_->writer.Uint64(number); }

void JsonWriter::object(const std::function<void()>& members) {
  state_->writer.StartObject();
  members();
  state_->writer.EndObject();
}

void JsonWriter::array(const std::function<void()>& items) {
  state_->writer.StartArray();
  items();
  state_->writer.EndArray();
}

std::string JsonWriter::text() const {
  const std::string_view json(state_->buffer.GetString(), state_->buffer.GetSize());
  std::string text;
  for (const char c : json) {
    if (c == '[' && opens_log_command(text)) {
      text += "\\u005b";
    } else {
      text += c;
    }
  }
  return text + '\n';
}

}  // namespace kvcontract
