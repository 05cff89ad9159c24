// The files of contracts/, which are compiled into the program.
#pragma once

#include <span>
#include <string_view>

#include "core/embedded.h"
#include "readers/table.h"

namespace kvcontract {

// Their paths start with "contracts/".
std::span<const EmbeddedFile> built_in_contracts();

// Parses the one at `path`, which must exist.
Table built_in_table(std::string_view path);

}  // namespace kvcontract
