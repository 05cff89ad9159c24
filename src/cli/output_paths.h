// Which files --output may write, and in which format.
#pragma once

#include <string>

#include "cli/command.h"
#include "reports/formats.h"

namespace kvcontract {

// By its extension. Throws InputError if no format has that one.
const Format& format_of_file(const std::string& path);

// Whether writing there would lose something: it is a regular file, and neither empty nor where
// our own output goes.
bool holds_data(const std::string& path);

// Whether the command line names the file as one to read.
bool is_input(const std::string& output, const Arguments& arguments);

// Why a report must not replace the file; empty if it may.
std::string why_not_to_replace(const std::string& output, const Arguments& arguments);

// Throws InputError unless each --output has a format's extension, and may be replaced.
void require_outputs(const Arguments& arguments);

}  // namespace kvcontract
