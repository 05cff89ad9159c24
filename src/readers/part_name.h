#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kvcontract {

// A file name such as "model-00002-of-00003.gguf".
struct PartName {
  std::string prefix;  // "model-"
  std::size_t digit_count = 0;
  std::string suffix;  // "-of-00003.gguf"
  std::int64_t total = 0;

  std::string of_part(std::int64_t number) const;
};

// Empty if the file is not named so.
std::optional<PartName> parse_part_name(const std::string& path);

}  // namespace kvcontract
