// What the usual filters print, such as `grep -v '^#'` or `wc -l`.
#pragma once

#include <functional>
#include <optional>

#include "launch/host.h"

namespace kvcontract {

using FileText = std::function<std::optional<PlacedText>(const PlacedText& name)>;

// Empty for another program, for options that we do not follow, and for text that cannot be known.
std::optional<PlacedText> filtered(const Command& command, const FileText& text_of_file);

}  // namespace kvcontract
