// Changes to a deployment's inputs. What --set says, a change that is tried, and a fix that is
// proposed are all of this one type.
#pragma once

#include <vector>

#include "core/value.h"

namespace kvcontract {

// A member of a map or list in the user's input. It may be absent.
struct Key {
  Value container;
  Value member;

  const Value& stated() const;
  bool is_written() const;  // by the user, and not absent or a default
  Origin origin() const;    // without a place in the file, unless it is written
  bool operator==(const Key& other) const;
};

struct Patch {
  Key key;
  Value value;
};

struct Overlay {
  // Quantities as --set states them. They beat the files, and a patch may change them in turn.
  Value settings = Value::Map();
  std::vector<Patch> patches;
  // Quantities that the runtime is taken to have, whatever states them.
  Value::Map assumed;

  // `change` wins where both have a quantity.
  Overlay with(const Overlay& change) const;
};

}  // namespace kvcontract
