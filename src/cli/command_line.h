#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace kvcontract {

// Runs the words that follow the program's name.
Exit run_command_line(const std::vector<std::string>& words, Console console);

}  // namespace kvcontract
