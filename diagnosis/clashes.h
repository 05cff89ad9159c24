#pragma once

#include <cstdint>
#include <vector>

#include "diagnosis/logged_error.h"

namespace kvcontract {

// Two sizes that had to be equal. An error may hold several, or be read as holding any of several.
struct Clash {
  std::int64_t left = 0;
  std::int64_t right = 0;
  bool right_is_multiple = false;  // a reshape left an axis open, and `right` includes it
  bool has_company = false;        // other axes agree, so the two are sizes of a real tensor's axis
};

std::vector<Clash> clashes_in(const LoggedError& error);

}  // namespace kvcontract
