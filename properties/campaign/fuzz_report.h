// What a search found, in a report's terms.
#pragma once

#include <string_view>
#include <vector>

#include "core/report.h"
#include "properties/search.h"

namespace kvcontract {

Finding finding_for(const Counterexample& failure, const std::vector<std::string_view>& mistakes);

// Says what was tested and what was not. A run that tested nothing cannot pass.
void add_coverage(const SearchResult& result, Report& report);

}  // namespace kvcontract
