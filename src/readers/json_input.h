// The bytes that nlohmann/json is given in place of a JSON text.
#pragma once

#include <cstddef>
#include <iterator>
#include <string>
#include <string_view>

#include "readers/limits.h"

namespace kvcontract {

// nlohmann/json reports no positions, refuses NaN and bytes that are not UTF-8, and keeps two
// copies of each token and the white space after it. So it reads through this, which knows the
// position and changes the text in three ways:
//
//   - NaN, Infinity and -Infinity become 0.
//   - A string keeps only its escapes and control characters. string_value() restores the rest.
//   - A run of white space becomes one space.
class JsonInput {
 public:
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    char operator*() const { return input->byte_; }
    Iterator& operator++() {
      input->advance();
      return *this;
    }
    bool operator==(const Iterator& /*end*/) const { return input->reach_end(); }

    JsonInput* input;
  };

  explicit JsonInput(std::string_view text) : text_(text) { advance(); }

  // Serves as both ends of the range.
  Iterator iterator() { return {this}; }

  // The offset of the last byte that the parser read, or the text's size if it met the end. Within
  // an escape, it is that of the backslash.
  std::size_t last_read() const { return last_read_; }

  // Whether the text was ended early, at a token of more than limits::json_token_bytes.
  bool has_overlong_token() const { return token_bytes_ > limits::json_token_bytes; }

 private:
  bool reach_end() {
    if (offset_ < text_.size()) return false;
    last_read_ = text_.size();
    return true;
  }

  void advance();
  void advance_in_string();
  void advance_between_strings();

  std::string_view text_;
  char byte_ = 0;           // that the parser reads next
  std::size_t offset_ = 0;  // of what byte_ stands for
  std::size_t next_offset_ = 0;
  std::size_t last_read_ = 0;
  std::size_t escape_end_ = 0;
  std::size_t token_bytes_ = 0;  // given to the parser since the last `,` or `:`
  bool in_string_ = false;
};

// At most `most_bytes` of a string's value, from its text between the quotes and from the escapes
// in it as the parser decoded them.
std::string string_value(std::string_view text, std::string_view decoded_escapes,
                         std::size_t most_bytes);

}  // namespace kvcontract
