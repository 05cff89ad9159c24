#pragma once

#include <string>

namespace kvcontract {

// Whether a file holds a report of ours and nothing else, of any release and in any format.
bool is_own_report(const std::string& path);

}  // namespace kvcontract
