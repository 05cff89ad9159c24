#include "explain/log_text.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"

namespace kvcontract {
namespace {

constexpr std::size_t piece_bytes = 1 << 20;
constexpr std::size_t context_bytes = 4096;

std::int64_t count_lines(std::string_view text) {
  std::int64_t count = 0;
  for (std::size_t at = 0; (at = text.find('\n', at)) != std::string_view::npos; ++at) ++count;
  return count;
}

// A colour code ends with its first letter, and at the latest with its line.
void append_uncoloured(std::string_view raw, std::string& text) {
  for (std::size_t code = 0; (code = raw.find('\x1b')) != std::string_view::npos;) {
    text += raw.substr(0, code);
    while (code < raw.size() && raw[code] != '\n' && (raw[code] < '@' || raw[code] == '[')) ++code;
    raw.remove_prefix(code < raw.size() && raw[code] != '\n' ? code + 1 : code);
  }
  text += raw;
}

// Replaces each `unwanted` from `start` on with something no longer, moving whole runs of the rest.
void replace_from(std::size_t start, std::string_view unwanted, std::string_view wanted,
                  std::string& text) {
  std::size_t end = text.find(unwanted, start);
  if (end == std::string::npos) return;
  for (std::size_t at = end; at < text.size();) {
    at += unwanted.size();
    end += wanted.copy(&text[end], wanted.size());
    const std::size_t run = std::min(text.find(unwanted, at), text.size()) - at;
    std::memmove(&text[end], &text[at], run);
    end += run;
    at += run;
  }
  text.resize(end);
}

// Zero bytes go, which leaves the ASCII of a UTF-16 log. So do colour codes and backticks. The
// no-break spaces of a paste from a web page become spaces.
void append_plain(std::string_view raw, std::string& text) {
  const std::size_t start = text.size();
  append_uncoloured(raw, text);
  if (text.find('\0', start) != std::string::npos)
    text.erase(std::remove(text.begin() + static_cast<std::ptrdiff_t>(start), text.end(), '\0'),
               text.end());
  replace_from(start, "`", "", text);
  replace_from(start, "\xC2\xA0", " ", text);
}

}  // namespace

bool LogText::next() {
  first_line_ += count_lines(piece());
  text_.erase(0, text_.size() - std::min(text_.size(), context_bytes));
  start_ = text_.size();

  const std::size_t held_bytes = held_.size();
  held_.resize(held_bytes + piece_bytes);
  log_.read(held_.data() + held_bytes, piece_bytes);
  if (log_.bad()) throw InputError({.file = name_}, "cannot be read");
  held_.resize(held_bytes + log_.gcount());

  // A message may go on in an indented line, so a piece does not end before one.
  std::size_t end = held_.size();
  for (std::size_t at = end; !log_.eof() && at > 1 && held_.size() - at < piece_bytes / 2; --at) {
    if (held_[at - 2] != '\n' || held_[at - 1] == ' ') continue;
    end = at - 1;
    break;
  }
  append_plain(std::string_view(held_).substr(0, end), text_);
  held_.erase(0, end);
  return end > 0;
}

Origin LogText::origin(std::string_view part) const {
  const std::string_view all = piece();
  const auto first = static_cast<std::size_t>(part.data() - all.data());
  const std::size_t line_start = first == 0 ? 0 : all.rfind('\n', first - 1) + 1;
  const std::string_view line = all.substr(line_start, all.find('\n', first) - line_start);
  return {.file = name_,
          .span = TextSpan{std::make_shared<const std::string>(line),
                           first_line_ + count_lines(all.substr(0, first)), first - line_start,
                           std::min(part.size(), line_start + line.size() - first)}};
}

std::string_view LogText::before(std::string_view part) const {
  const auto end = static_cast<std::size_t>(part.data() - text_.data());
  return std::string_view(text_).substr(end - std::min(end, context_bytes),
                                        std::min(end, context_bytes));
}

}  // namespace kvcontract
