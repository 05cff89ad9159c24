#include "language/tokens.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "language/expression.h"
#include "language/limits.h"

namespace kvcontract {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }
bool is_name_part(char c) {
  return (c >= 'a' && c <= 'z') || c == '_' || is_digit(c) || (c >= 'A' && c <= 'Z');
}

}  // namespace

Tokens::Tokens(Value source, std::size_t first_byte)
    : source_(std::move(source)),
      text_(source_.text().c_str()),
      size_(source_.text().size()),
      end_byte_(std::min(first_byte, size_)) {
  if (size_ > limits::expression_bytes) {
    fail(fmt::format("this is longer than {} bytes; give its parts names",
                     limits::expression_bytes));
  }
  scan();
}

void Tokens::scan() {
  const char* start = text_ + end_byte_;
  while (is_space(*start)) ++start;
  const char* end = start;
  first_byte_ = start - text_;
  if (first_byte_ == size_) {
    kind_ = Kind::end;
  } else if (is_digit(*start)) {
    kind_ = Kind::number;
    while (is_name_part(*end) || *end == '.' || (*end == '-' && end[-1] == 'e')) ++end;
  } else if (is_name_part(*start)) {
    kind_ = Kind::name;
    while (is_name_part(*end)) ++end;
  } else if (*start == '"' || *start == '\'') {
    kind_ = Kind::text;
    next_ = {};
    end = std::find(start + 1, text_ + size_, *start);
    if (end++ == text_ + size_) fail("this string is not closed");
  } else {
    kind_ = Kind::symbol;
    const bool compares = *start == '=' || *start == '!' || *start == '<' || *start == '>';
    end += (compares && start[1] == '=') || (*start == '?' && start[1] == '?') ? 2 : 1;
  }
  next_ = {start, end};
  end_byte_ = end - text_;
}

std::string_view Tokens::take() {
  const std::string_view word = peek();
  taken_end_byte_ = end_byte_;
  scan();
  return word;
}

void Tokens::expect(std::string_view word) {
  if (!take_if(word)) fail_expecting(fmt::format("`{}`", word));
}

std::string_view Tokens::take_name() {
  if (kind_ != Kind::name) fail_expecting("a name");
  return take();
}

void Tokens::fail(const std::string& cause) const {
  throw InputError(origin_within(source_, first_byte_, std::max<std::size_t>(1, peek().size())),
                   cause);
}

void Tokens::fail_expecting(std::string_view wanted) const {
  fail(kind_ == Kind::end ? fmt::format("expected {}, but the string ends", wanted)
                          : fmt::format("expected {}, but found `{}`", wanted, peek()));
}

}  // namespace kvcontract
