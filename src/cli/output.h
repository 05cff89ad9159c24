#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace kvcontract {

std::vector<std::string> format_names();

// Whether any of the formats asked for does.
bool draws_pictures(const Arguments& arguments);

// Masks the reports, and writes them to standard output and to each --output file. Throws
// InputError if a file cannot be written, once it has tried them all.
void write_reports(std::vector<Report> reports, bool with_needs, const Arguments& arguments,
                   const Console& console);

// Replaces each earlier report among the outputs with one that says that this run did not finish,
// so that a run that is killed leaves no pass behind.
void retire_earlier_reports(const Arguments& arguments);

}  // namespace kvcontract
