// What messages.toml says, as RE2 patterns.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "explain/logged_error.h"

namespace kvcontract {

struct MessagePattern {
  Message message;
  std::string pattern;
  bool is_last_resort = false;
};

struct FactPattern {
  std::string quantity;
  std::string pattern;
};

struct LogCatalogue {
  std::vector<MessagePattern> messages;  // where two match one place, the earlier wins
  std::vector<FactPattern> facts;        // likewise, of two for one quantity
  std::string new_model;                 // text that starts what a log prints of a model
};

const LogCatalogue& log_catalogue();

// An RE2 pattern for this text as a log may hold it.
std::string pattern_of_text(std::string_view text);

}  // namespace kvcontract
