#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace kvcontract {

std::vector<std::string> format_names();

// Throws InputError unless the path's extension names a format.
void require_output_format(const std::string& path);

// Throws InputError, and leaves the old file, if the new text cannot all be written.
void replace_file(const std::string& path, const std::string& text);

// Writes the reports to standard output and to each --output file. A file is replaced only once its
// new text is all written. Throws InputError if one cannot be.
void write_reports(const std::vector<Report>& reports, bool with_needs, const Arguments& arguments,
                   const Console& console);

}  // namespace kvcontract
