#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/text.h"

namespace kvcontract {

// "0.2.7.post2" is {0, 2, 7, 2}.
inline std::vector<std::int64_t> written_numbers(std::string_view release) {
  constexpr std::string_view digits = "0123456789";
  std::vector<std::int64_t> numbers;
  for (std::size_t at = 0; (at = release.find_first_of(digits, at)) != std::string_view::npos;) {
    const std::size_t end = release.find_first_not_of(digits, at);
    numbers.push_back(parse_integer(release.substr(at, end - at)).value_or(0));
    at = end;
  }
  return numbers;
}

// The same without trailing zeros, so that "3" is "3.0".
inline std::vector<std::int64_t> release_numbers(std::string_view release) {
  std::vector<std::int64_t> numbers = written_numbers(release);
  while (numbers.size() > 1 && numbers.back() == 0) numbers.pop_back();
  return numbers;
}

}  // namespace kvcontract
