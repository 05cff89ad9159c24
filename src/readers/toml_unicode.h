// Keeps from toml++ the characters that it mishandles.
#pragma once

#include <string>
#include <string_view>

namespace kvcontract {

// In toml++ 3.3, the test for white space has undefined behaviour on letters such as U+00E9. They
// reach it in malformed text, and also in valid text after a backslash that ends a line. So it is
// given each such U+XXXX as the private-use U+10XXXX, which leaves lines and columns as they are.
class TomlUnicode {
 public:
  // Throws InputError if the text also has private-use characters of its own. It must outlive this.
  TomlUnicode(std::string_view text, const std::string& file);

  std::string_view safe_text() const { return replaced_.empty() ? text_ : replaced_; }

  // A key or a string that was parsed from safe_text(), with the text's own characters.
  std::string restored(std::string_view parsed) const;
  // The same for an error message, which may spell a character as an escape.
  std::string restored_message(std::string_view message) const;

 private:
  std::string_view text_;
  std::string replaced_;  // empty if no character needed it
};

}  // namespace kvcontract
