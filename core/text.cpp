#include "core/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

namespace kvcontract {
namespace {

bool continues_code_point(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

// The length of the code point that starts `bytes`, or 0 if it is malformed or a control.
std::size_t printable_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || bytes.size() < length) return 0;
  std::uint32_t point = lead & (0xFFU >> (length + 1));
  for (const char byte : bytes.substr(1, length - 1)) {
    if (!continues_code_point(byte)) return 0;
    point = point << 6 | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  constexpr std::array<std::uint32_t, 5> smallest{0, 0, 0xA0, 0x800, 0x10000};
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  const bool no_character = point == 0xFFFE || point == 0xFFFF || point > 0x10FFFF;
  const bool reorders = point == 0x061C || point == 0x200E || point == 0x200F ||
                        (point >= 0x2028 && point <= 0x202E) ||
                        (point >= 0x2066 && point <= 0x2069);
  return point < smallest[length] || no_character || surrogate || reorders ? 0 : length;
}

std::string spelled_out(std::string_view bytes, bool keep_ascii) {
  std::string text;
  while (!bytes.empty()) {
    const auto lead = static_cast<unsigned char>(bytes[0]);
    std::size_t length = keep_ascii && lead < 0x7F ? 1 : printable_length(bytes);
    if (!keep_ascii && lead == '[' && opens_log_command(text)) length = 0;
    if (length == 0) text += fmt::format("\\x{:02x}", lead);
    text += bytes.substr(0, length);
    bytes.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view without_byte_order_mark(std::string_view utf8) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return utf8.substr(utf8.starts_with(mark) ? mark.size() : 0);
}

bool is_ascii(std::string_view text) {
  return std::ranges::none_of(text, [](char byte) { return (byte & 0x80) != 0; });
}

std::int64_t code_point_count(std::string_view utf8) {
  return std::count_if(utf8.begin(), utf8.end(), [](char c) { return !continues_code_point(c); });
}

bool opens_log_command(std::string_view before) {
  return before.ends_with("##") || before.ends_with("##vso");
}

std::string printable(std::string_view bytes) { return spelled_out(bytes, false); }
std::string valid_utf8(std::string_view bytes) { return spelled_out(bytes, true); }

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::string_view trimmed_front(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) {
    if (&item != items.data()) text += separator;
    text += item;
  }
  return text;
}

std::string single_quoted(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

std::string listed(std::vector<std::string> items, std::string_view conjunction, std::size_t most) {
  if (items.size() > most) {
    items[most - 1] = fmt::format("{} more", items.size() - most + 1);
    items.resize(most);
  }
  if (items.size() < 2) return join(items, "");
  const std::string last = items.back();
  items.pop_back();
  return fmt::format("{} {} {}", join(items, ", "), conjunction, last);
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string ranges(const std::vector<std::int64_t>& numbers) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(numbers[first])
                                 : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return join(runs, ", ");
}

std::string numbered(std::string_view noun, const std::vector<std::int64_t>& numbers) {
  std::string text = ranges(numbers);
  if (text.size() > 36)
    text = fmt::format("{}, ...{}", text.substr(0, text.rfind(',', 24)),
                       text.substr(text.rfind(',') + 1));
  return fmt::format("{}{} {}", noun, numbers.size() == 1 ? "" : "s", text);
}

std::string binary_size(std::int64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto size = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; size >= 1024; ++unit) size /= 1024;
  return fmt::format("{:.4g} {}", size, units[unit]);
}

std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates) {
  std::size_t least = 3;
  std::string hint;
  for (const std::string& candidate : candidates) {
    if (name.size() > candidate.size() + least) continue;
    if (const std::size_t distance = edit_distance(name, candidate); distance < least) {
      least = distance;
      hint = fmt::format("; did you mean `{}`?", candidate);
    }
  }
  return hint;
}

}  // namespace kvcontract
