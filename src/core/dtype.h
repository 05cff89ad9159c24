#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kvcontract {

// How values are stored: in blocks, which for a plain type hold one value.
struct Dtype {
  std::string_view name;
  std::int64_t block_values;
  std::int64_t block_bytes;
  int ggml_id = -1;

  // A partial block takes a whole one. Empty on overflow.
  std::optional<std::int64_t> bytes_for(std::int64_t values) const;
};

// Takes any common spelling: "f16", "float16", "half", "torch.float16", "F16". Null if unknown.
const Dtype* find_dtype(std::string_view spelling);
const Dtype* find_ggml_dtype(std::uint32_t ggml_id);

// Our name for a dtype that we know, else the spelling itself: a runtime may have its own.
std::string canonical_dtype(std::string_view spelling);

}  // namespace kvcontract
