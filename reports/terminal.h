// Text for a terminal. Whatever passes through here cannot move the cursor, change a colour or
// give a command to a CI system that reads the log.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kvcontract {

enum class Style { plain, bold, dim, red, yellow, green, blue };

class Terminal {
 public:
  explicit Terminal(bool colour) : colour_(colour) {}

  Terminal& put(std::string_view text, Style style = Style::plain);
  Terminal& line(std::string_view text = {}, Style style = Style::plain);
  // Indented columns. The last is dim if `last_is_aside`.
  void table(const std::vector<std::vector<std::string>>& rows, bool last_is_aside = false);
  // Leaves one blank line after whatever came before.
  void paragraph();

  const std::string& text() const { return text_; }

 private:
  bool colour_;
  bool has_ascii_ = false;  // on this line, other than blanks
  std::string text_;
};

// How many columns the text takes once it is made printable.
std::size_t width_of(std::string_view text);

}  // namespace kvcontract
