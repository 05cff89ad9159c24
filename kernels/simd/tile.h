// Where a few consecutive tokens of a sequence lie. Nothing here depends on the instruction set.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/checked.h"
#include "kernels/operations.h"

namespace kvcontract::simd {

inline constexpr std::int64_t cache_line_bytes = 64;
inline constexpr std::int64_t most_tile_tokens = 64;

// Zeros, in rows that start on cache lines and end in padding for whole vectors.
class Matrix {
 public:
  Matrix(std::int64_t rows, std::int64_t columns);

  std::int64_t stride() const { return stride_; }
  float* operator[](std::int64_t row) {
    return reinterpret_cast<float*>(lines_.data()) + row * stride_;
  }

 private:
  struct alignas(cache_line_bytes) Line {
    float values[cache_line_bytes / sizeof(float)];
  };
  std::int64_t stride_;
  std::vector<Line> lines_;
};

struct Tile {
  // Tokens from `first`, up to `end` or else the next whole number of tiles. Empty if first is end.
  Tile(const Attention& call, std::int64_t sequence, std::int64_t first, std::int64_t end);

  CacheRow row(std::int64_t token, std::int64_t kv_head) const {
    return {blocks[token], slots[token], kv_head};
  }
  std::int64_t end_token() const { return first_token + tokens; }

  std::int64_t first_token;
  std::int64_t tokens;
  std::array<std::int32_t, most_tile_tokens> blocks;
  std::array<std::int32_t, most_tile_tokens> slots;
};

// The keys or the values of a cache, as bytes.
class StoredRows {
 public:
  StoredRows(const Cache& cache, const CachePart& part);

  // Whether each row's channels are adjacent.
  bool contiguous() const { return contiguous_; }
  std::int64_t row_bytes() const { return part_.length * element_bytes_; }
  std::int64_t kv_head_bytes() const { return kv_head_bytes_; }
  // Whether one token's heads are closer together than one head's tokens.
  bool heads_are_inner() const { return heads_are_inner_; }

  const std::byte* start(CacheRow row) const {
    return static_cast<const std::byte*>(part_.data) +
           part_.address.row(row.block, row.slot, row.kv_head) * element_bytes_;
  }
  [[gnu::always_inline]] void prefetch(CacheRow row) const {
    for (std::int64_t byte = 0; contiguous_ && byte < row_bytes(); byte += cache_line_bytes) {
      __builtin_prefetch(start(row) + byte);
    }
  }
  // The row with its channels adjacent: in place, or else in a copy that lasts until the next call.
  const std::byte* channels(CacheRow row) { return contiguous_ ? start(row) : gather(start(row)); }

 private:
  const std::byte* gather(const std::byte* start);

  const CachePart& part_;
  std::int64_t element_bytes_;
  std::int64_t kv_head_bytes_;
  bool heads_are_inner_;
  bool contiguous_;
  // A row that is not contiguous is copied in pieces of one size, from these offsets in bytes.
  std::int64_t piece_bytes_ = 0;
  std::vector<std::int64_t> pieces_;
  std::vector<std::byte> gathered_;
};

}  // namespace kvcontract::simd
