// The words of expressions and of axis strings.
#pragma once

#include <string>
#include <string_view>

#include "core/value.h"

namespace kvcontract {

// Looks one token ahead in a string of a contract.
class Tokens {
 public:
  enum class Kind { name, number, text, symbol, end };

  Tokens(Value source, std::size_t first_byte);

  Kind kind() const { return kind_; }
  std::string_view peek() const { return next_; }  // as written, quotes and all
  std::size_t next_byte() const { return first_byte_; }
  std::size_t taken_end_byte() const { return taken_end_byte_; }
  const Value& source() const { return source_; }

  std::string_view take();
  bool take_if(std::string_view word) {
    if (next_.size() != word.size() || next_[0] != word[0] || next_ != word) return false;
    take();
    return true;
  }
  void expect(std::string_view word);
  std::string_view take_name();

  [[noreturn]] void fail(const std::string& cause) const;
  [[noreturn]] void fail_expecting(std::string_view wanted) const;

 private:
  void scan();

  Value source_;
  const char* text_;  // of the source, which ends in a NUL
  std::size_t size_;
  std::string_view next_;
  Kind kind_ = Kind::end;
  std::size_t first_byte_ = 0;
  std::size_t end_byte_ = 0;
  std::size_t taken_end_byte_ = 0;
};

}  // namespace kvcontract
