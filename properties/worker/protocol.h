// How we talk to the host of a user's kernel: native_host.cpp, or kvcontract_worker/kernel_host.py.
//
// The host never runs the user's code itself. It forks a worker that does, so a new one is cheap.
//
//   we send    the host or its worker answers
//   load       "started PID", and then "ok" or "failed REASON"
//   a call     "ok", "declined REASON", "refused REASON", "failed REASON", or "broken REASON" if
//              the worker is of no further use
//   quit       nothing: the worker exits in good order
//
// A cache class adds the names of its methods to the "ok" of `load`.
// Whenever a worker ends, the host says "ended WAIT_STATUS", and ignores all until the next `load`.
#pragma once

#include <string_view>

namespace kvcontract {

inline constexpr std::string_view load_request = "load";
inline constexpr std::string_view quit_request = "quit";

}  // namespace kvcontract
