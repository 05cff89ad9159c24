#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/evidence.h"
#include "readers/input.h"
#include "readers/limits.h"

namespace kvcontract {

struct JsonOptions {
  // Where the text starts, if it lies inside a binary file. Origins are then byte offsets.
  std::optional<std::uint64_t> byte_offset;
  std::uint64_t kept_members = limits::kept_members;
};

// JSON as Python writes it, `Infinity` and `NaN` included, with the place of every value.
// A key that is given two different values is an error.
Value parse_json(const std::string& text, const std::string& file, const JsonOptions& options = {});

Document read_json(const Input& input);

}  // namespace kvcontract
