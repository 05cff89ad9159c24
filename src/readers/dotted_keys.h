#pragma once

#include "core/value.h"

namespace kvcontract {

// Turns {"a.b": 1} into {"a": {"b": 1}}, so that contracts read flat and nested formats alike.
// Where "a" is itself a key, "a.b" stays beside it. Each map that is made has an origin in `file`.
Value nest_dotted_keys(const Value::Map& flat, const std::string& file);

}  // namespace kvcontract
