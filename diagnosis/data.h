#pragma once

#include <string_view>

#include "readers/table.h"

namespace kvcontract {

// One of this folder's TOML files, which are compiled in.
Table diagnosis_data(std::string_view file_name);

}  // namespace kvcontract
