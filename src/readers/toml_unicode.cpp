#include "readers/toml_unicode.h"

#include <algorithm>

#include "core/error.h"
#include "core/utf8.h"

namespace kvcontract {
namespace {

// In UTF-8, U+10XXXX is this byte and then 4, 6 and 6 bits of XXXX.
constexpr char plane_16_lead = '\xF4';
constexpr std::string_view plane_16_escape = "\\U0010";

// The length of the character that starts `text` if it is to be replaced, or else 0. Those that
// start with E0 or ED are safe, and are left for toml++ to validate.
std::size_t replaced_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0xC2 || lead > 0xEF || lead == 0xE0 || lead == 0xED) return 0;
  const std::size_t length = lead < 0xE0 ? 2 : 3;
  const bool whole = text.size() >= length &&
                     std::ranges::all_of(text.substr(1, length - 1), continues_code_point);
  return whole ? length : 0;
}

}  // namespace

TomlUnicode::TomlUnicode(std::string_view text, const std::string& file) : text_(text) {
  if (is_ascii(text)) return;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t length = replaced_bytes(rest);
    if (length == 0) {
      replaced_ += rest[0];
    } else {
      replaced_ += plane_16_lead;
      if (length == 2) replaced_ += '\x80';
      replaced_ += static_cast<char>(rest[0] & (length == 2 ? 0x9F : 0x8F));
      replaced_ += rest.substr(1, length - 1);
    }
    rest.remove_prefix(std::max<std::size_t>(length, 1));
  }
  if (replaced_.size() == text.size()) {
    replaced_.clear();
  } else if (text.find(plane_16_lead) != text.npos || text.find(plane_16_escape) != text.npos) {
    throw InputError({.file = file}, "has a character past U+FFFFF, which is for private use");
  }
}

std::string TomlUnicode::restored(std::string_view parsed) const {
  if (replaced_.empty()) return std::string(parsed);
  std::string text;
  for (std::size_t index = 0; index < parsed.size(); ++index) {
    if (parsed[index] != plane_16_lead || parsed.size() - index < 4) {
      text += parsed[index];
    } else if (parsed[++index] == '\x80') {
      text += static_cast<char>(parsed[++index] | 0xC0);
    } else {
      text += static_cast<char>(parsed[index] | 0xE0);
    }
  }
  return text;
}

std::string TomlUnicode::restored_message(std::string_view message) const {
  std::string text = restored(message);
  if (const std::size_t at = text.find(plane_16_escape); !replaced_.empty() && at != text.npos)
    text.replace(at, plane_16_escape.size(), "\\u");
  return text;
}

}  // namespace kvcontract
