// How findings speak of quantities.
#pragma once

#include <string>
#include <string_view>

#include "core/value.h"

namespace kvcontract {

// The id of the finding that a wrong value of this quantity is.
std::string rule_of_quantity(std::string_view quantity);

// "8 KV heads", or "no sliding_window".
std::string amount_of(std::string_view quantity, const Value& value);

}  // namespace kvcontract
