#include "core/origin.h"

#include <fmt/core.h>

#include "core/utf8.h"

namespace kvcontract {

std::int64_t TextSpan::column() const {
  return 1 + code_point_count(std::string_view(*line_text).substr(0, first_byte));
}

std::string Origin::place() const {
  if (file.empty()) return flag.empty() ? rule : flag;
  if (span) return fmt::format("{}:{}:{}", file, span->line, span->column());
  if (byte_offset) return fmt::format("{}, byte {}", file, *byte_offset);
  return file;
}

std::string Origin::file_and_line() const {
  return span ? fmt::format("{}:{}", file, span->line) : file;
}

}  // namespace kvcontract
