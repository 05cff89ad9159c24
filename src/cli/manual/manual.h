// Each function gives the whole text of a file that describes the command line.
#pragma once

#include <string>
#include <vector>

#include "cli/usage.h"

namespace kvcontract {

struct Manual {
  CommandUsage program;
  std::vector<CommandUsage> commands;
  std::vector<std::string> runtimes;
};

std::string man_page(const Manual& manual);
std::string markdown_page(const Manual& manual);

std::string bash_completion(const Manual& manual);
std::string zsh_completion(const Manual& manual);
std::string fish_completion(const Manual& manual);

}  // namespace kvcontract
