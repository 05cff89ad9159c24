// Text within Markdown, where it must make no link, image, tag, mention or table cell.
#pragma once

#include <string>
#include <string_view>

namespace kvcontract {

// For the middle of a line. GitHub finds mentions and links after it has undone backslashes, so any
// word that is not plainly a word or a number is set as code.
std::string markdown_inline(std::string_view text);
std::string markdown_code(std::string_view text);
std::string markdown_cell(std::string_view text);
// For whole lines that are already printable.
std::string markdown_block(const std::string& lines);

}  // namespace kvcontract
