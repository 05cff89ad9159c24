// Runs the programs of kvcontract_worker/, which are compiled in, in the user's Python.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/process.h"

namespace kvcontract {

// Calls `main(channel, arguments)` of kernel_host.py, in $KVCONTRACT_PYTHON or else python3. The
// modules may import each other and NumPy. Throws InputError if there is no such Python, or it
// lacks NumPy.
std::unique_ptr<Process> start_python_host(const std::vector<std::string>& arguments, int shared);

}  // namespace kvcontract
