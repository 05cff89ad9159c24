// Which keys of a config set which sizes. The family's expressions are traced, and each key that
// they read is then tried with another value.
#pragma once

#include <string>
#include <vector>

#include "language/evaluation.h"
#include "language/recognition.h"

namespace kvcontract {

// One size of the model, and the keys that state it. A quantity that varies by layer has two.
struct SizeKeys {
  std::string quantity;
  std::vector<Key> keys;  // they may be absent from the file
  Value stated;           // by the first of them, or else what the quantity came to
  bool is_direct = true;  // the quantity is the key's value, and not merely worked out from it
};

// The model must lack nothing.
std::vector<SizeKeys> find_size_keys(const RecognisedModel& model);

}  // namespace kvcontract
