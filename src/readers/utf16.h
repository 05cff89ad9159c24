// Windows PowerShell saves redirected output as UTF-16.
#pragma once

#include <string_view>

#include "readers/input.h"

namespace kvcontract {

inline bool is_utf16(std::string_view head) {
  return head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF");
}

Input utf16_to_utf8(const Input& input);

}  // namespace kvcontract
