// The values of --set and --shape. A mistake is an InputError at the flag.
#pragma once

#include <string>
#include <vector>

#include "core/shape.h"
#include "language/library.h"

namespace kvcontract {

// A tensor that the user saw.
struct Observation {
  const Tensor* tensor = nullptr;
  Shape shape;
  std::string dtype;  // may be empty
  Origin origin;
};

// One --set, of which the value has not been checked.
struct Setting {
  std::string name;
  std::string word;
  Origin origin;
};

Setting split_setting(const std::string& text);

// A map from quantities to values. The library knows the dtypes that only some runtime has.
Value parse_settings(const std::vector<std::string>& settings, const Contract& runtime,
                     const Library& library);

Observation parse_observation(const std::string& text, const Contract& runtime);

}  // namespace kvcontract
