#pragma once

#include <string>
#include <vector>

namespace kvcontract {

// What a rule id stands for.
struct RuleEntry {
  struct Meaning {
    std::string text;                    // what must hold
    std::vector<std::string> contracts;  // that define it so; none for the program's own rules
  };

  std::string id;
  std::vector<Meaning> meanings;  // never none
  std::string example;
  std::string fix;
};

}  // namespace kvcontract
