// How maps order the short names that they are searched for all the time.
#pragma once

#include <string_view>

namespace kvcontract {

// The order of std::less. The first byte mostly settles it, which spares a call of memcmp.
struct NameOrder {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)

  bool operator()(std::string_view a, std::string_view b) const {
    if (a.empty() || b.empty() || a[0] == b[0]) return a < b;
    return static_cast<unsigned char>(a[0]) < static_cast<unsigned char>(b[0]);
  }
};

}  // namespace kvcontract
