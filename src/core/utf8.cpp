#include "core/utf8.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace kvcontract {
namespace {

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

}  // namespace kvcontract
