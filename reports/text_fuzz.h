#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/report.h"

namespace kvcontract {

// What a run of `fuzz` tested and reached, as headings with a line each.
std::vector<std::pair<std::string, std::string>> fuzz_lines(const Report& report);

// "attention_head_count 4, ..., seq_lens [2]"
std::string case_text(const Value& failing_case);

}  // namespace kvcontract
