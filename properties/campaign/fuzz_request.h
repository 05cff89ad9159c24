#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kvcontract {

// The options of `fuzz`, as they were typed. An empty string was not given.
struct FuzzRequest {
  std::string kernel;
  std::string operation;
  std::string precision;
  std::vector<std::string> with;  // features; each word may list several, with commas
  std::vector<std::string> without;
  std::optional<std::uint64_t> seed;  // else a random one
  std::optional<double> seconds;      // else 10, unless there is a number of cases
  std::optional<std::int64_t> cases;
  std::optional<double> call_seconds;  // after which a user's kernel has hung
  int jobs = 1;
  std::string replay;  // a file, or a case's own text
};

}  // namespace kvcontract
