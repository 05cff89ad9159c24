// Which files --output may write, and in which format.
#pragma once

#include <string>

#include "cli/command.h"
#include "reports/formats.h"

namespace kvcontract {

// By its extension. Throws InputError if no format has that one.
const Format& format_of_file(const std::string& path);

// Whether the command may read the file, which a report must then not replace.
bool is_input(const std::string& output, const Arguments& arguments);

// Throws InputError unless each --output has a format's extension, and is none of the inputs.
void require_outputs(const Arguments& arguments);

}  // namespace kvcontract
