// Writes the bytes of model files, for tests. It shares no code with the readers.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/value.h"

namespace kvcontract {

struct TestTensor {
  std::string name;
  std::vector<std::int64_t> shape;  // outermost first
  std::string dtype = "f16";
};

struct ModelFile {
  std::string header;
  std::uint64_t data_bytes = 0;  // of weights, which are all zero

  std::string bytes() const { return header + std::string(data_bytes, '\0'); }
};

// Without those whose names hold `part`.
std::vector<TestTensor> without(std::vector<TestTensor> tensors, const std::string& part);
// Each of `others` replaces the tensor of its name, or is added.
std::vector<TestTensor> with(std::vector<TestTensor> tensors,
                             const std::vector<TestTensor>& others);

// Integers are written as u32, or as i64 if they do not fit, and other numbers as f32.
using GgufKeys = std::vector<std::pair<std::string, Value>>;

ModelFile gguf_file(const GgufKeys& keys, const std::vector<TestTensor>& tensors = {},
                    std::endian byte_order = std::endian::little);

ModelFile safetensors_file(const std::vector<TestTensor>& tensors);

// Each of `texts` is an entry's name and its data: {"__SHARK_DATASET__", "{...}"}.
ModelFile irpa_file(const std::vector<std::pair<std::string, std::string>>& texts,
                    const std::vector<TestTensor>& tensors = {});

// The low `byte_count` bytes of `number`, for building or damaging a file by hand.
std::string number_bytes(std::uint64_t number, std::size_t byte_count = 8,
                         std::endian byte_order = std::endian::little);

}  // namespace kvcontract
