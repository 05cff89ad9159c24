// The host of a native kernel is this very program, started again.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/process.h"
#include "worker/arguments.h"

namespace kvcontract {

// `arguments` are the library, the symbol and the operation.
std::unique_ptr<Process> start_native(const std::vector<std::string>& arguments, int shared);

std::string native_message(const CallArguments& arguments, const SharedMemory& memory);

}  // namespace kvcontract
