#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/evidence.h"
#include "readers/input.h"

namespace kvcontract {

// Reads the header of a safetensors file, never its weights.
Document read_safetensors(const Input& input);

// The safetensors files that the `weight_map` of an index names, each once.
class ShardIndex {
 public:
  void add(const Value& shard);
  const std::vector<Value>& shards() const { return shards_; }

 private:
  std::set<std::string> names_;
  std::vector<Value> shards_;
};

// The weight that {"dtype": "F16", "shape": [4, 8]} describes, named by the key of `origin`.
Weight described_weight(const Value& description, const Origin& origin);

}  // namespace kvcontract
