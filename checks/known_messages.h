// The messages that contracts hold, as patterns for a log.
#pragma once

#include <string>
#include <vector>

#include "contracts/library.h"

namespace kvcontract {

struct KnownMessage {
  const Runtime* runtime = nullptr;
  std::vector<std::string> releases;  // that print it, the newest first
  std::string rule;                   // the id of the finding that it stands for
  const Rule* definition = nullptr;   // null for an operation
  const Advice* advice = nullptr;
  // A symptom is in a library's words, so it means this rule only if the runtime is known.
  bool is_symptom = false;

  std::string pattern;
  std::vector<std::string> quantities;  // for each capture, the quantity or tensor, if it is one
};

// Of one runtime, or of all if `runtime_name` is empty.
std::vector<KnownMessage> known_messages(Library& library, const std::string& runtime_name);

}  // namespace kvcontract
