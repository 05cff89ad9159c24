// Every pair of a right size and a wrong one that a known mistake gives a model.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/finding.h"
#include "core/value.h"

namespace kvcontract {

// The quantities at each layer, with those of the deployment. What is not there is unknown.
using LayerSizes = std::vector<Value::Map>;

struct SizePair {
  Product right;
  Product wrong;  // with no factors, any greater size
  Cause cause;
  std::string story;
  std::string fix;

  std::string names;  // an RE2 pattern for the tensors that have this size
  std::string per;    // the unit of a free factor that it usually comes with
  bool needs_name = false;
  std::vector<std::int64_t> layers;  // where `right` is right
  bool blames_model = false;
};

// The most frequent mistakes come first.
std::vector<SizePair> size_pairs(const LayerSizes& layers, std::int64_t tensor_parallel);

// Pairs under which the model's own file has the mistake, and `size` is what is right.
std::vector<SizePair> pairs_against_model(const LayerSizes& layers, std::int64_t size);

// What a number is in the model: "the vocabulary plus 1". Empty if nothing.
struct SizeMeaning {
  std::string text;
  bool is_attention = false;
};
SizeMeaning meaning_of(const LayerSizes& layers, std::int64_t size);

// RE2 patterns for tensors that are no part of attention, and for those that are packed.
const std::string& unrelated_tensor_names();
const std::string& packed_tensor_names();

}  // namespace kvcontract
