// Code points, and what makes any bytes safe to show.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kvcontract {

inline bool continues_code_point(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

std::string_view without_byte_order_mark(std::string_view utf8);

bool is_ascii(std::string_view text);
std::int64_t code_point_count(std::string_view utf8);

// Whether a "[" after this text would start a command to GitHub Actions or Azure Pipelines, which
// obey one anywhere in a line of a job's log.
bool opens_log_command(std::string_view before);

// Valid UTF-8 that cannot move a cursor, reorder a line or start such a command: other bytes are
// spelled "\x1b".
std::string printable(std::string_view bytes);

// The same, but ASCII is left alone, for a format that escapes its controls itself.
std::string valid_utf8(std::string_view bytes);

}  // namespace kvcontract
