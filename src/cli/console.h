#pragma once

#include <ostream>
#include <string_view>

#include "core/secrets.h"

namespace kvcontract {

// Where a command writes. All that goes to standard error is masked here.
class Console {
 public:
  Console(std::ostream& output, std::ostream& errors, bool is_coloured = false)
      : out(output), colour(is_coloured), errors_(errors) {}

  void tell(std::string_view text) const { errors_ << secrets.masked(text) << std::flush; }

  // For a report that goes to standard error, as standard output holds something else.
  Console aside() const {
    Console console(errors_, errors_);
    console.secrets = secrets;
    return console;
  }

  std::ostream& out;
  bool colour;
  Secrets secrets;  // of the command line and the environment

 private:
  std::ostream& errors_;
};

}  // namespace kvcontract
