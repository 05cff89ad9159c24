// Keeps keys, tokens and passwords out of all that we write. docs/reports.md says what is found.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/origin.h"

namespace kvcontract {

// Whether a flag, a variable or a key of this name holds a secret.
bool is_secret_name(std::string_view name);

class Secrets {
 public:
  // Remembers the secrets in `text`, so that they are also masked where nothing marks them.
  void learn_from(std::string_view text);

  // With a `*` for each character of a secret, so that columns stay as they were. The path of a
  // file that exists is masked only where a name marks it as a secret.
  std::string masked(std::string_view text) const;
  TextSpan masked(const TextSpan& span) const;

 private:
  std::vector<bool> secret_bytes(std::string_view text) const;  // empty if there are none

  std::vector<std::string> learnt_;
};

}  // namespace kvcontract
