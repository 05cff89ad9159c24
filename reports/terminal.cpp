#include "reports/terminal.h"

#include <algorithm>

#include "core/utf8.h"

namespace kvcontract {

std::size_t width_of(std::string_view text) { return code_point_count(printable(text)); }

Terminal& Terminal::put(std::string_view text, Style style) {
  constexpr const char* codes[] = {"",           "\x1b[1m",    "\x1b[2m",   "\x1b[1;31m",
                                   "\x1b[1;33m", "\x1b[1;32m", "\x1b[1;34m"};
  const bool styled = colour_ && style != Style::plain && !text.empty();
  if (styled) text_ += codes[static_cast<int>(style)];
  for (const char c : printable(text)) {
    // GitHub Actions obeys a line that starts with "::", after blanks of any alphabet.
    if (c == ':' && !has_ascii_) {
      text_ += "\\x3a";
    } else {
      text_ += c;
    }
    has_ascii_ = has_ascii_ || (c > ' ' && c <= '~');
  }
  if (styled) text_ += "\x1b[0m";
  return *this;
}

Terminal& Terminal::line(std::string_view text, Style style) {
  put(text, style);
  while (text_.ends_with(' ')) text_.pop_back();
  text_ += '\n';
  has_ascii_ = false;
  return *this;
}

void Terminal::table(const std::vector<std::vector<std::string>>& rows, bool last_is_aside) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (widths[column] == 0) continue;
      put("  ").put(row[column],
                    last_is_aside && column + 1 == row.size() ? Style::dim : Style::plain);
      put(std::string(widths[column] - width_of(row[column]), ' '));
    }
    line();
  }
}

void Terminal::paragraph() {
  if (!text_.empty() && !text_.ends_with("\n\n")) line();
}

}  // namespace kvcontract
