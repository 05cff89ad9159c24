#pragma once

#include <span>
#include <string_view>

namespace kvcontract {

// The place of `name` among `names`. Throws InputError, at the flag, if it has none.
std::size_t choice_among(std::span<const std::string_view> names, std::string_view name,
                         std::string_view flag, std::string_view noun);

}  // namespace kvcontract
