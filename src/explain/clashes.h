#pragma once

#include <cstdint>
#include <vector>

#include "explain/logged_error.h"

namespace kvcontract {

// Two sizes that had to be equal. An error may hold several, or be read as holding any of several.
struct Clash {
  enum class Kind {
    plain,
    right_is_multiple,  // a reshape left an axis open, and `right` includes it
    left_is_least,      // an index passed the end, and the code's size is `left` or more
  };

  std::int64_t left = 0;
  std::int64_t right = 0;
  Kind kind = Kind::plain;
  bool is_whole = true;  // nothing else is amiss in the error
};

std::vector<Clash> clashes_in(const LoggedError& error, std::int64_t tensor_parallel);

}  // namespace kvcontract
