// Runs a script that is compiled into the program in the user's Python.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/process.h"

namespace kvcontract {

enum class DefaultPython {
  on_path,         // where the user's own packages are
  beside_program,  // where pip put our extras; the one on PATH if there is none
};

// $KVCONTRACT_PYTHON, or else the default.
std::string find_python(DefaultPython fallback);

// The script runs as __main__, and cannot import from the current folder, where a model's file
// might be named like a module. Throws std::system_error if `python` cannot start.
std::unique_ptr<Process> start_python(const std::string& python, std::string_view script,
                                      const std::vector<std::string>& arguments = {},
                                      int shared = -1);

}  // namespace kvcontract
