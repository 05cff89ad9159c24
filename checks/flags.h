// The runtime's own command line.
#pragma once

#include <string>
#include <vector>

#include "contracts/contract.h"
#include "core/finding.h"

namespace kvcontract {

struct RuntimeFlags {
  Value values;           // a map, by each flag's name in the contract
  Value model_overrides;  // a map of keys that replace the model's, or absent
  std::vector<std::string> ignored;
  std::vector<Finding> near_misses;
};

// `files` hold flags as the keys of maps, and the words beat them. Throws InputError for a known
// flag that lacks its value.
RuntimeFlags parse_runtime_flags(const Contract& runtime, const std::vector<std::string>& words,
                                 const std::vector<Value>& files);

}  // namespace kvcontract
