// Where a few consecutive tokens of a sequence lie. Nothing here depends on the instruction set.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/checked.h"
#include "kernels/operations.h"

namespace kvcontract::simd {

inline constexpr std::int64_t cache_line_bytes = 64;
inline constexpr std::int64_t most_tile_tokens = 128;
// Rows are read a chunk at a time.
inline constexpr std::int64_t chunk_channels = 16;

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
  // Tokens from `first`, up to `end` or else the next multiple of `size`. Empty if first is end.
  Tile(const Attention& call, std::int64_t sequence, std::int64_t first, std::int64_t end,
       std::int64_t size);

  CacheRow row(std::int64_t token, std::int64_t kv_head) const {
    return {blocks[token], slots[token], kv_head};
  }
  std::int64_t end_token() const { return first_token + tokens; }

  std::int64_t first_token;
  std::int64_t tokens;
  std::array<std::int32_t, most_tile_tokens> blocks;
  std::array<std::int32_t, most_tile_tokens> slots;
};

// How far apart a row's chunks are, and the two halves of each.
struct ChunkStrides {
  std::int64_t chunk_bytes;
  std::int64_t half_bytes;

  static ChunkStrides adjacent(std::int64_t element_bytes) {
    return {chunk_channels * element_bytes, chunk_channels / 2 * element_bytes};
  }
};

// The keys or the values of a cache, as bytes.
class StoredRows {
 public:
  StoredRows(const Cache& cache, const CachePart& part);

  // Whether each row's channels are adjacent.
  bool contiguous() const { return contiguous_; }
  // Empty if a row cannot be read in place, as whole chunks.
  std::optional<ChunkStrides> chunk_strides() const;
  // From one channel to the next, if it is each channel's slots that are adjacent; or else 0.
  std::int64_t transposed_channel_bytes() const;
  // Whether one token's heads are closer together than one head's tokens.
  bool heads_are_inner() const { return heads_are_inner_; }

  std::int64_t length() const { return part_.length; }
  std::int64_t element_bytes() const { return element_bytes_; }
  std::int64_t row_bytes() const { return part_.length * element_bytes_; }
  std::int64_t kv_head_bytes() const { return kv_head_bytes_; }

  const std::byte* start(CacheRow row) const {
    return static_cast<const std::byte*>(part_.data) +
           part_.address.row(row.block, row.slot, row.kv_head) * element_bytes_;
  }
  // The `row_bytes()` to prefetch for a row. Rows that are not contiguous are interleaved with the
  // others of their page and head, so each takes an equal share of that memory.
  const std::byte* share(CacheRow row) const {
    return contiguous_ ? start(row) : start({row.block, 0, row.kv_head}) + row.slot * row_bytes();
  }
  // From one slot's share to the next.
  std::int64_t share_stride_bytes() const { return share_stride_bytes_; }
  void find_shares(const Tile& tile, std::int64_t kv_head, const std::byte** shares) const;
  [[gnu::always_inline]] void prefetch(CacheRow row) const {
    for (std::int64_t byte = 0; byte < row_bytes(); byte += cache_line_bytes) {
      __builtin_prefetch(share(row) + byte);
    }
  }
  // Copies the row, with its channels adjacent.
  void gather(CacheRow row, std::byte* to) const;

 private:
  const CachePart& part_;
  std::int64_t element_bytes_;
  std::int64_t kv_head_bytes_;
  bool heads_are_inner_;
  bool contiguous_;
  std::int64_t share_stride_bytes_;
  // A row that is not contiguous is copied in pieces of one size, from these offsets in bytes.
  std::int64_t piece_bytes_ = 0;
  std::vector<std::int64_t> pieces_;
};

}  // namespace kvcontract::simd
