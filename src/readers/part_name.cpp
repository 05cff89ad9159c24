#include "readers/part_name.h"

#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "core/text.h"
#include "readers/limits.h"

namespace kvcontract {

std::string PartName::of_part(std::int64_t number) const {
  return fmt::format("{}{:0{}}{}", prefix, number, digit_count, suffix);
}

std::optional<PartName> parse_part_name(const std::string& path) {
  const std::filesystem::path file(path);
  const std::string stem = file.stem();
  const std::size_t of = stem.rfind("-of-");
  if (of == std::string::npos) return std::nullopt;
  const std::size_t first_digit = stem.substr(0, of).find_last_not_of("0123456789") + 1;
  const auto number = parse_integer(stem.substr(first_digit, of - first_digit));
  const auto total = parse_integer(stem.substr(of + 4));
  if (!number || !total || *number > *total || std::cmp_greater(*total, limits::parts)) {
    return std::nullopt;
  }
  return PartName{stem.substr(0, first_digit), of - first_digit,
                  stem.substr(of) + file.extension().native(), *total};
}

}  // namespace kvcontract
