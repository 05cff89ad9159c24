// The commands and their options as data, from which manual/ writes the pages and the completions.
#pragma once

#include <string>
#include <vector>

namespace kvcontract {

struct OptionUsage {
  std::string name;   // "--set", or "PATH" for a positional
  std::string value;  // "QUANTITY=VALUE"; empty for a switch, a positional, or one with choices
  std::vector<std::string> choices;
  std::string about;
  bool required = false;
  bool repeats = false;

  bool operator==(const OptionUsage&) const = default;
  bool is_positional() const { return !name.starts_with('-'); }
  bool takes_value() const { return !value.empty() || !choices.empty(); }
};

struct CommandUsage {
  std::string name;
  std::string about;
  std::vector<OptionUsage> options;
  std::string footer;
};

// The program itself, and then its commands.
std::vector<CommandUsage> command_usages();

}  // namespace kvcontract
