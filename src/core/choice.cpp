#include "core/choice.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace kvcontract {

std::size_t choice_among(std::span<const std::string_view> names, std::string_view name,
                         std::string_view flag, std::string_view noun) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  const std::vector<std::string> choices(names.begin(), names.end());
  const std::string hint = did_you_mean(name, choices);
  throw InputError({.flag = fmt::format("{} {}", flag, name)},
                   fmt::format("there is no {} `{}`{}", noun, name,
                               hint.empty() ? "; there are " + listed(choices, "and", 32) : hint));
}

}  // namespace kvcontract
