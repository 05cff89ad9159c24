#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "core/origin.h"

namespace kvcontract {

// Input that cannot be checked: a file, a flag or a contract. It ends in exit 2, where a violated
// contract is a Finding and ends in exit 1. Our own mistakes are assertions.
class InputError : public std::runtime_error {
 public:
  // `cause` reads after the place: "key 7 claims 4096 bytes, but 12 remain".
  InputError(Origin origin, const std::string& cause)
      : std::runtime_error(cause), origin_(std::move(origin)) {}

  const Origin& origin() const { return origin_; }

 private:
  Origin origin_;
};

}  // namespace kvcontract
