#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kvcontract {

// A name without its leading dashes, and with `-` for `_`: what all its spellings have in common.
std::string bare_name(std::string_view name);

// What a contract says of its runtime's launch line, beside the flags that it models.
struct CommandLineRules {
  std::string table;  // whose generated flags it takes; may be empty
  std::vector<std::string> launchers;
  std::vector<std::string> other_commands;  // that start as a launcher does, but are not modelled
  std::vector<std::string> model_flags;
  bool takes_model = false;  // as a bare word
  std::vector<std::string> secrets;
  std::vector<std::string> inert;  // bare names; a final `*` matches any ending

  bool is_secret(std::string_view name) const;
  bool is_inert(std::string_view name) const;  // as a secret is
  bool has_inert_members(std::string_view name) const;
};

}  // namespace kvcontract
