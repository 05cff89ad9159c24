// Calls on a user's cache class, for kvcontract_worker/cache_class.py.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "kernels/cache_manager.h"
#include "worker/shared_memory.h"

namespace kvcontract {

// Sends a message, for a call of about that many multiply-adds, and waits for the answer.
using AskWorker = std::function<Status(const std::string& message, double work)>;

// `methods` are names, with spaces between. `memory` must live as long as `ask` does.
CacheClass users_cache_class(std::string_view methods, SharedMemory& memory, const AskWorker& ask);

}  // namespace kvcontract
