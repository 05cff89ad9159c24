// Where one layer's keys and values lie in a runtime's buffers. A contract's axes produce it, and
// the kernels consume it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kvcontract {

// Offsets and strides are in elements.
struct CacheAddress {
  std::size_t buffer = 0;  // index into CacheLayout::buffers
  std::int64_t offset = 0;
  std::int64_t block_stride = 0;
  std::int64_t slot_stride = 0;
  std::int64_t kv_head_stride = 0;
  // A split channel axis keeps runs of `channel_run` channels, `channel_run_stride` apart.
  // When it is not split, one run holds every channel.
  std::int64_t channel_run = 1;
  std::int64_t channel_run_stride = 0;
  std::int64_t channel_stride = 1;

  constexpr std::int64_t row(std::int64_t block, std::int64_t slot, std::int64_t kv_head) const {
    return offset + block * block_stride + slot * slot_stride + kv_head * kv_head_stride;
  }
  constexpr std::int64_t within_row(std::int64_t channel) const {
    return channel / channel_run * channel_run_stride + channel % channel_run * channel_stride;
  }
};

struct CacheBuffer {
  std::string name;                 // the contract's tensor
  std::vector<std::int64_t> shape;  // dense: it holds the product of these
};

// An unpaged cache is the same thing with one block per sequence.
struct CacheLayout {
  std::vector<CacheBuffer> buffers;  // one if K and V are fused, else two
  CacheAddress key;
  CacheAddress value;

  // The sizes of the axes, on one rank.
  std::int64_t num_blocks = 0;
  std::int64_t block_size = 0;
  std::int64_t kv_heads = 0;
  std::int64_t key_length = 0;
  std::int64_t value_length = 0;
  std::int64_t layer_position = 0;  // on the buffers' axis of layers, if they have one
};

}  // namespace kvcontract
