#include "kernels/simd/tile.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>

namespace kvcontract::simd {
namespace {

constexpr std::int64_t largest_piece_bytes = 16;

// With its size known, each copy is one load and one store.
template <std::size_t PieceBytes>
void copy_pieces(const std::byte* from, std::span<const std::int64_t> offsets, std::byte* to) {
  for (const std::int64_t offset : offsets) {
    std::memcpy(to, from + offset, PieceBytes);
    to += PieceBytes;
  }
}

// How many channels are adjacent, from the start of each run.
std::int64_t adjacent_channels(const CachePart& part) {
  const CacheAddress& at = part.address;
  if (at.channel_run > 1 && at.channel_stride != 1) return 1;
  const bool runs_touch = at.channel_run_stride == at.channel_run;
  return runs_touch ? part.length : std::min(part.length, at.channel_run);
}

}  // namespace

// An odd number of lines in each row spreads a column over all the sets of a cache.
Matrix::Matrix(std::int64_t rows, std::int64_t columns) {
  constexpr auto line_floats = static_cast<std::int64_t>(std::size(Line{}.values));
  const std::int64_t lines = ceil_div(columns, line_floats) | 1;
  stride_ = lines * line_floats;
  lines_.resize(rows * lines);
}

Tile::Tile(const Attention& call, std::int64_t sequence, std::int64_t first, std::int64_t end,
           std::int64_t size)
    : first_token(first), tokens(std::min(end - first, size - first % size)) {
  std::int64_t column = sequence * call.table_width + first / call.cache.block_size;
  auto slot = static_cast<std::int32_t>(first % call.cache.block_size);
  for (std::int64_t token = 0; token < tokens; ++token) {
    blocks[token] = call.block_table[column];
    slots[token] = slot;
    if (++slot == call.cache.block_size) {
      slot = 0;
      ++column;
    }
  }
}

StoredRows::StoredRows(const Cache& cache, const CachePart& part)
    : part_(part),
      element_bytes_(bytes_of(cache.element)),
      // An axis of size 1 may have any stride.
      kv_head_bytes_(cache.kv_heads == 1 ? 0 : part.address.kv_head_stride * element_bytes_),
      heads_are_inner_(cache.block_size == 1 ||
                       part.address.kv_head_stride < part.address.slot_stride),
      contiguous_(adjacent_channels(part) == part.length),
      share_stride_bytes_(contiguous_ && cache.block_size > 1
                              ? part.address.slot_stride * element_bytes_
                              : row_bytes()) {
  if (contiguous_) return;
  // A latent cache's values may end within a run.
  const std::int64_t adjacent = std::gcd(adjacent_channels(part), part.length);
  piece_bytes_ = std::gcd(adjacent * element_bytes_, largest_piece_bytes);
  for (std::int64_t channel = 0; channel < part.length; channel += piece_bytes_ / element_bytes_) {
    pieces_.push_back(part.address.within_row(channel) * element_bytes_);
  }
}

std::optional<ChunkStrides> StoredRows::chunk_strides() const {
  if (part_.length % chunk_channels != 0) return std::nullopt;
  if (contiguous_) return ChunkStrides::adjacent(element_bytes_);
  const std::int64_t run = part_.address.channel_run;
  const bool is_half = run == chunk_channels / 2 && element_bytes_ > 1;
  if (part_.address.channel_stride != 1 || (run != chunk_channels && !is_half)) return std::nullopt;
  return ChunkStrides{part_.address.within_row(chunk_channels) * element_bytes_,
                      part_.address.within_row(chunk_channels / 2) * element_bytes_};
}

std::int64_t StoredRows::transposed_channel_bytes() const {
  const CacheAddress& at = part_.address;
  const bool is_transposed = !contiguous_ && at.slot_stride == 1 && at.channel_run >= part_.length;
  return is_transposed ? at.channel_stride * element_bytes_ : 0;
}

void StoredRows::find_shares(const Tile& tile, std::int64_t kv_head,
                             const std::byte** shares) const {
  const std::byte* first = start({0, 0, kv_head});
  const std::int64_t block_stride = part_.address.block_stride;
  for (std::int64_t token = 0; token < tile.tokens; ++token) {
    shares[token] = first + (tile.blocks[token] * block_stride * element_bytes_ +
                             tile.slots[token] * share_stride_bytes_);
  }
}

void StoredRows::gather(CacheRow row, std::byte* to) const {
  const std::byte* from = start(row);
  // clang-format off
  switch (piece_bytes_) {
    case 0:  std::memcpy(to, from, row_bytes()); break;
    case 1:  copy_pieces<1>(from, pieces_, to); break;
    case 2:  copy_pieces<2>(from, pieces_, to); break;
    case 4:  copy_pieces<4>(from, pieces_, to); break;
    case 8:  copy_pieces<8>(from, pieces_, to); break;
    default: copy_pieces<largest_piece_bytes>(from, pieces_, to);
  }
  // clang-format on
}

}  // namespace kvcontract::simd
