#pragma once

#include <string>

#include "core/origin.h"

namespace kvcontract {

// A span of the user's file, with the key that it belongs to. Whatever else shares the line is left
// out, as it may be a secret that nothing marks.
struct Excerpt {
  std::string before;
  std::string marked;
  std::string after;
};

Excerpt excerpt_of(const TextSpan& span);

}  // namespace kvcontract
