#pragma once

#include <string>
#include <string_view>

#include "core/value.h"

namespace kvcontract {

// Enough of a file for parse_toml to take it or refuse it.
std::string read_toml_text(const std::string& path);

// Parses one of our own files, and refuses it unless it says `format = 1`.
Value parse_toml(std::string_view text, const std::string& file);

}  // namespace kvcontract
