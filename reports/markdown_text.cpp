#include "reports/markdown_text.h"

#include <algorithm>
#include <vector>

#include "core/text.h"
#include "core/utf8.h"

namespace kvcontract {
namespace {

// Longer than any run of backticks in the text.
std::string fence_for(std::string_view text, std::size_t least) {
  std::size_t run = 0;
  for (const char c : text) {
    run = c == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  std::string fence(least, '`');
  return fence;
}

bool has_only(std::string_view word, std::string_view letters) {
  return word.find_first_not_of(letters) == std::string_view::npos;
}

bool is_plain_word(std::string_view word) {
  constexpr std::string_view letters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-'";
  if (word.find("--") != std::string_view::npos || word.find("GH-") != std::string_view::npos)
    return false;  // a flag; a link to an issue
  // Alone between spaces, none of these is markup.
  return has_only(word, letters) || has_only(word, "0123456789.x?") ||
         (word.size() == 1 && has_only(word, "*+=/%"));
}

std::string markdown_word(std::string_view word) {
  const std::size_t first = std::min(word.find_first_not_of('('), word.size());
  const std::size_t end = std::max(first, word.find_last_not_of("),;:.") + 1);
  std::string_view core = word.substr(first, end - first);
  if (is_plain_word(core)) return std::string(word);
  if (core.size() > 2 && core.starts_with('`') && core.ends_with('`'))
    core = core.substr(1, core.size() - 2);
  return std::string(word.substr(0, first)) + markdown_code(core) + std::string(word.substr(end));
}

}  // namespace

std::string markdown_code(std::string_view text) {
  const std::string shown = printable(text);
  const std::string fence = fence_for(shown, 1);
  const std::string padding = fence.size() > 1 || shown.empty() ? " " : "";
  return fence + padding + shown + padding + fence;
}

std::string markdown_inline(std::string_view text) {
  const std::string shown = printable(text);
  std::vector<std::string> words;
  for (std::size_t first = 0, end = 0; first < shown.size(); first = end + 1) {
    // A message's own `quoted words` stay together.
    const std::size_t closing = shown[first] == '`' ? shown.find('`', first + 1) : first;
    end = std::min(shown.find(' ', closing == std::string::npos ? first : closing), shown.size());
    words.push_back(markdown_word(std::string_view(shown).substr(first, end - first)));
  }
  return join(words, " ");
}

std::string markdown_cell(std::string_view text) {
  return with_escapes(markdown_inline(text), "|");
}

std::string markdown_block(const std::string& lines) {
  const std::string fence = fence_for(lines, 3);
  return fence + "text\n" + lines + fence + '\n';
}

}  // namespace kvcontract
