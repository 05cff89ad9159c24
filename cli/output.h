#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace kvcontract {

std::vector<std::string> format_names();

// Whether any of the formats asked for does.
bool draws_pictures(const Arguments& arguments);

// Writes the reports to standard output and to each --output file. Throws InputError if a file
// cannot be written, once it has tried them all.
void write_reports(const std::vector<Report>& reports, bool with_needs, const Arguments& arguments,
                   const Console& console);

}  // namespace kvcontract
