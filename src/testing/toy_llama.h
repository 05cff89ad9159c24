#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "testing/model_files.h"

namespace kvcontract {

// No two sizes are equal, so that one in place of another shows.
struct ToyLlama {
  std::int64_t block_count = 3;
  std::int64_t query_heads = 20;
  std::int64_t kv_heads = 4;
  std::int64_t key_length = 12;
  std::int64_t embedding_length = 240;
  std::int64_t feed_forward_length = 72;
  std::int64_t vocab_size = 768;
  std::int64_t context_length = 896;

  GgufKeys gguf_keys() const;
  std::vector<TestTensor> gguf_tensors() const;

  // The tensors that stand for a linear layer's matrix.
  using Packer = std::function<std::vector<TestTensor>(const std::string& module, std::int64_t rows,
                                                       std::int64_t columns)>;
  // The text of config.json. `edits` replace keys, or remove them if absent; one whose name ends in
  // `_config` is JSON already.
  std::string config(const Value::Map& edits = {}) const;
  std::vector<TestTensor> transformers_tensors(const Packer& pack = {}) const;
};

}  // namespace kvcontract
