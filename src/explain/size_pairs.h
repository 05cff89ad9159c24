// Every pair of a right size and a wrong one that a known mistake gives a model.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "explain/known_sizes.h"

namespace kvcontract {

struct SizePair {
  Product right;
  Product wrong;  // with no factors, any greater size
  Cause cause;
  std::string story;
  std::string fix;

  std::string names;  // an RE2 pattern for the tensors that have this size
  std::string per;    // the unit of a free factor that it usually comes with
  bool needs_name = false;
  bool is_mixup = false;             // two bare sizes, and no substitution in a formula
  std::vector<std::int64_t> layers;  // where `right` is right
  bool blames_model = false;

  // The substitution, if it is one.
  std::string quantity;
  Value wrong_value;
};

// A model as an error is held against it.
class ModelSizes {
 public:
  explicit ModelSizes(LayerSizes given = {}, Value::Map printed_by_log = {})
      : layers(std::move(given)),
        kinds(layers_by_kind(layers)),
        printed(std::move(printed_by_log)) {}

  // The most frequent mistakes come first.
  const std::vector<SizePair>& pairs(std::int64_t tensor_parallel);

  LayerSizes layers;  // empty if there is no model
  std::vector<std::vector<std::int64_t>> kinds;
  Value::Map printed;  // what the program that failed took the quantities for

 private:
  std::map<std::int64_t, std::vector<SizePair>> pairs_;
};

// Pairs under which the model's own file has the mistake, and `size` is what is right.
std::vector<SizePair> pairs_against_model(const LayerSizes& layers, std::int64_t size);

// The next step for code that does not use the model's `value`.
std::string fix_by_reading(const std::string& quantity, const Value& value);

}  // namespace kvcontract
