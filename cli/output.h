#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace kvcontract {

std::vector<std::string> format_names();

// Throws InputError unless each --output has a format's extension, and is none of the inputs.
void require_outputs(const Arguments& arguments);

// Whether any of the formats asked for does.
bool draws_pictures(const Arguments& arguments);

// Writes the reports to standard output and to each --output file. Throws InputError if a file
// cannot be written, once it has tried them all.
void write_reports(const std::vector<Report>& reports, bool with_needs, const Arguments& arguments,
                   const Console& console);

// For a command line that was refused: reports that in whatever formats its words ask for, so that
// a program finds a document to read, and not the last run's. Text has standard error already.
void write_refusal(const std::vector<std::string>& words, const InputError& error,
                   const Console& console);

}  // namespace kvcontract
