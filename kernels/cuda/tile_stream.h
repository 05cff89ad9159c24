// Brings a task's keys and values, of 16 bits each, into one warp's shared memory.
//
// Tiles arrive in the order keys, values, keys, and so on, through three buffers: while the warp
// works on one, the other two are in flight. Loads into registers cannot overlap like this, because
// ptxas counts them all on one scoreboard, so that to wait for any is to wait for the newest.
#pragma once

#include "kernels/cuda/rows.h"

namespace kvcontract::cuda {

inline constexpr int tile_tokens = 16;
inline constexpr int packet_channels = 8;

template <int Length>
class TokenTile {
 public:
  // A quarter of a warp moves 8 packets at once: of 1 token as it copies, 2 as it reads keys, and 4
  // as it reads values. This order puts the 8 in different banks each time.
  KVCONTRACT_DEVICE Packet<Pair>& at(int token, int packet) {
    return packets_[token][packet ^ (token & 6) ^ (token % 2 * 4)];
  }

 private:
  Packet<Pair> packets_[tile_tokens][Length / packet_channels];
};

template <int Length>
class TileStream {
 public:
  using Tile = TokenTile<Length>;

  KVCONTRACT_DEVICE TileStream(const Attention& call, const Task& task) : call_(call), task_(task) {
    Tile* buffers = shared_memory<Buffers>().of_warp[warp_index()];
    keys_ = lane_of(call.cache.key, &buffers[0]);
    values_ = lane_of(call.cache.value, &buffers[1]);
    spare_ = &buffers[2];
    look_up(0);
    advance();
    look_up(tile_tokens);
    start_copies(keys_, rows_from(0));
    start_copies(values_, rows_from(tile_tokens));
    advance();
  }

  // Call these in turn. A tile is valid until the next call.
  KVCONTRACT_DEVICE Tile& keys(int first_step) {
    Tile& tile = exchange(keys_, rows_from(0));
    look_up(first_step + 2 * tile_tokens);
    return tile;
  }
  KVCONTRACT_DEVICE Tile& values() {
    Tile& tile = exchange(values_, rows_from(tile_tokens));
    advance();
    return tile;
  }

  // The stream runs a tile past the task's end.
  KVCONTRACT_DEVICE void drain() { await_copies<0>(); }

 private:
  // 8 adjacent lanes copy 128 adjacent bytes, so the warp copies from 4 tokens in each pass.
  static constexpr int passes = tile_tokens / 4;
  static constexpr int lines = Length / 64;

  struct Buffers {
    Tile of_warp[block_warps][3];
  };
  struct Part {
    const std::uint16_t* channels[lines];  // this lane's, at an offset of 0
    Tile* in_flight;
  };
  struct Rows {
    std::int64_t offsets[passes];
  };

  // Past the end of a row, a lane copies its first packet again.
  static KVCONTRACT_DEVICE Part lane_of(const CachePart& cached, Tile* buffer) {
    Part part{.in_flight = buffer};
    KVCONTRACT_UNROLL
    for (int line = 0; line < lines; ++line) {
      const int channel = packet_channels * (8 * line + lane_index() % 8);
      part.channels[line] = static_cast<const std::uint16_t*>(cached.data) +
                            cached.address.within_row(channel < cached.length ? channel : 0);
    }
    return part;
  }

  // Reads the block table, long before advance() needs the answer.
  KVCONTRACT_DEVICE void look_up(int first_step) {
    ahead_ = locate(call_, task_, first_step + lane_index() % tile_tokens);
  }

  // Gives lane i the offset of that tile's key i, and lane 16 + i that of its value.
  KVCONTRACT_DEVICE void advance() {
    const CachePart& part = lane_index() < tile_tokens ? call_.cache.key : call_.cache.value;
    offset_ = part.address.row(ahead_.block, ahead_.slot, ahead_.kv_head);
  }

  static KVCONTRACT_DEVICE int token_in(int pass) { return 4 * pass + lane_index() / 8; }

  KVCONTRACT_DEVICE Rows rows_from(int first_lane) const {
    Rows rows;
    KVCONTRACT_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      rows.offsets[pass] = shuffle(offset_, first_lane + token_in(pass));
    }
    return rows;
  }

  static KVCONTRACT_DEVICE void start_copies(const Part& part, const Rows& rows) {
    KVCONTRACT_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      KVCONTRACT_UNROLL
      for (int line = 0; line < lines; ++line) {
        start_copy(&part.in_flight->at(token_in(pass), 8 * line + lane_index() % 8),
                   part.channels[line] + rows.offsets[pass]);
      }
    }
    end_copy_group();
  }

  // Takes the part's tile, and sends for its next.
  KVCONTRACT_DEVICE Tile& exchange(Part& part, const Rows& next) {
    await_copies<1>();
    warp_barrier();  // every lane's copies have landed, and none still reads the spare buffer
    Tile* landed = part.in_flight;
    part.in_flight = spare_;
    spare_ = landed;
    start_copies(part, next);
    return *landed;
  }

  const Attention& call_;
  const Task& task_;
  Part keys_;
  Part values_;
  Tile* spare_;
  CacheRow ahead_;
  std::int64_t offset_;
};

}  // namespace kvcontract::cuda
