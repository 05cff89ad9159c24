#include "readers/json_input.h"

#include <algorithm>
#include <charconv>

namespace kvcontract {
namespace {

bool is_json_space(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

bool separates_json_values(char byte) {
  return is_json_space(byte) || std::string_view("[]{},:").find(byte) != std::string_view::npos;
}

// The length of the escape that starts `text`. It is 0 for a lone low surrogate, which is kept as
// it is written: Python writes a file name that is not UTF-8 so, and nlohmann/json refuses it.
std::size_t json_escape_bytes(std::string_view text) {
  if (!text.starts_with("\\u")) return 2;
  unsigned unit = 0;
  if (text.size() >= 6) std::from_chars(text.data() + 2, text.data() + 6, unit, 16);
  if (unit < 0xD800 || unit > 0xDFFF) return 6;
  return unit < 0xDC00 ? 12 : 0;
}

// The length of the NaN or infinity that is a whole token at `offset`, or 0.
std::size_t non_finite_bytes(std::string_view text, std::size_t offset) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (!text.substr(offset).starts_with(word)) continue;
    const std::size_t end = offset + word.size();
    if ((offset == 0 || separates_json_values(text[offset - 1])) &&
        (end == text.size() || separates_json_values(text[end])))
      return word.size();
  }
  return 0;
}

}  // namespace

void JsonInput::advance() {
  last_read_ = offset_;
  ++token_bytes_;
  if (next_offset_ == text_.size() || has_overlong_token()) {
    offset_ = text_.size();
  } else if (!in_string_) {
    advance_between_strings();
  } else if (next_offset_ < escape_end_) {
    byte_ = text_[next_offset_++];
  } else {
    advance_in_string();
  }
}

void JsonInput::advance_in_string() {
  std::size_t offset = next_offset_;
  for (; offset < text_.size(); ++offset) {
    const auto byte = static_cast<unsigned char>(text_[offset]);
    if (byte == '"' || byte < ' ') break;
    if (byte != '\\') continue;
    escape_end_ = offset + json_escape_bytes(text_.substr(offset));
    if (escape_end_ > offset) break;
  }
  offset_ = next_offset_ = offset;
  if (offset == text_.size()) return;
  byte_ = text_[next_offset_++];
  in_string_ = byte_ != '"';
}

void JsonInput::advance_between_strings() {
  offset_ = next_offset_++;
  byte_ = text_[offset_];
  if (byte_ == '"') {
    in_string_ = true;
  } else if (byte_ == ',' || byte_ == ':') {
    token_bytes_ = 0;
  } else if (is_json_space(byte_)) {
    byte_ = ' ';
    std::size_t end = next_offset_;
    while (end < text_.size() && is_json_space(text_[end])) ++end;
    next_offset_ = end;
  } else if (byte_ == 'N' || byte_ == 'I' || byte_ == '-') {
    if (const std::size_t length = non_finite_bytes(text_, offset_); length > 0) {
      byte_ = '0';
      next_offset_ = offset_ + length;
    }
  } else if (byte_ == '\xEF') {
    byte_ = '?';  // the parser would skip a byte order mark, which a binary header may not have
  }
}

std::string string_value(std::string_view text, std::string_view decoded_escapes,
                         std::size_t most_bytes) {
  if (decoded_escapes.empty()) return std::string(text.substr(0, most_bytes));
  std::string value;
  while (!text.empty() && value.size() < most_bytes) {
    const std::size_t escape_bytes = text[0] == '\\' ? json_escape_bytes(text) : 0;
    if (escape_bytes == 0) {
      value += text[0];
      text.remove_prefix(1);
      continue;
    }
    const auto lead = static_cast<unsigned char>(decoded_escapes[0]);
    const std::size_t utf8_bytes = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    value += decoded_escapes.substr(0, utf8_bytes);
    decoded_escapes.remove_prefix(utf8_bytes);
    text.remove_prefix(escape_bytes);
  }
  value.resize(std::min(value.size(), most_bytes));
  return value;
}

}  // namespace kvcontract
