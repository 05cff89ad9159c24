#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "core/error.h"

namespace kvcontract {

// For a command line that was refused: reports that in whatever formats its words ask for, so that
// a program finds a document to read, and not the last run's. Text has standard error already.
void write_refusal(const std::vector<std::string>& words, const InputError& error,
                   const Console& console);

}  // namespace kvcontract
