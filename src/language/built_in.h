// The files of contracts/, which are compiled into the program.
#pragma once

#include <span>
#include <string_view>

#include "core/embedded.h"
#include "readers/table.h"

namespace kvcontract {

// Their paths start with "contracts/".
std::span<const EmbeddedFile> built_in_contracts();

// The same files, as readers/packed_toml.h packs them.
std::span<const EmbeddedFile> packed_contracts();

// The keys of the one at `path`, which must be among them.
Value built_in_keys(std::string_view path);
inline Table built_in_table(std::string_view path) { return Table(built_in_keys(path)); }

}  // namespace kvcontract
