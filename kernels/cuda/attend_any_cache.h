// Attention for every element type, scale, layout and length, in float32.
//
// A block decodes a square of tokens by channels into shared memory, and multiplies all of its rows
// with that. The weighted values add up in the task's partials, so a row may be of any length.
#pragma once

#include "kernels/cuda/rows.h"

namespace kvcontract::cuda {

class AnyCacheBlock {
 public:
  KVCONTRACT_DEVICE AnyCacheBlock(const Attention& call, const Task& task, const Partials& partials)
      : call_(call), task_(task), partials_(partials) {}

  KVCONTRACT_DEVICE void attend() {
    if (thread_ < task_.tile.rows) {
      const QueryRow row = row_of(call_, task_.tile, thread_);
      shared_.query_offsets[thread_] = call_.query.row(row.query, row.query_head);
      shared_.views[thread_] = view_of(call_, task_, row);
      shared_.softmaxes[thread_] = {-INFINITY, 0};
    }
    for (int step = 0; step < task_.tokens; step += side) {
      locate_tokens(step);
      barrier();
      multiply_keys();
      weigh(step);
      add_values(step == 0);
    }
    if (thread_ < task_.tile.rows) {
      partials_.softmaxes[task_.first_partial + thread_] = shared_.softmaxes[thread_];
    }
  }

 private:
  static constexpr int side = 64;
  static constexpr int teams = block_threads / side;  // each takes every other row or token

  struct Located {
    std::int64_t offsets[side];
    float scales[side];
  };
  struct Shared {
    alignas(16) float queries[tile_rows][side];  // [row, channel]
    alignas(16) float weights[tile_rows][side];  // [row, token]; dot products, until weigh()
    float square[side][side + 1];  // [token, channel], padded so that a column is in every bank
    Located keys;
    Located values;
    std::int64_t query_offsets[tile_rows];
    RowView views[tile_rows];
    Softmax softmaxes[tile_rows];
    float decays[tile_rows];
  };

  KVCONTRACT_DEVICE void locate_tokens(int first_step) {
    const CachePart& part = team_ == 0 ? call_.cache.key : call_.cache.value;
    Located& located = team_ == 0 ? shared_.keys : shared_.values;
    const CacheRow row = locate(call_, task_, first_step + column_);
    located.offsets[column_] = part.address.row(row.block, row.slot, row.kv_head);
    located.scales[column_] = part.scales.of(row);
  }

  // Adjacent threads take adjacent channels. Those past the end of a row are zeros.
  KVCONTRACT_DEVICE void load_square(const CachePart& part, const Located& located,
                                     std::int64_t channel) {
    const bool exists = channel < part.length;
    const std::int64_t within_row = part.address.within_row(exists ? channel : 0);
    with_codec(call_.cache.element, [&](auto codec) {
      const auto* data = static_cast<const typename decltype(codec)::Bits*>(part.data) + within_row;
      // Eight loads are in flight before the first store to shared memory.
      for (int first = team_; first < side; first += 8 * teams) {
        typename decltype(codec)::Bits bits[8];
        KVCONTRACT_UNROLL
        for (int index = 0; index < 8; ++index) {
          bits[index] = data[located.offsets[first + index * teams]];
        }
        KVCONTRACT_UNROLL
        for (int index = 0; index < 8; ++index) {
          const int token = first + index * teams;
          shared_.square[token][column_] =
              exists ? codec.decode(bits[index]) * located.scales[token] : 0;
        }
      }
    });
  }

  // Gives `take` the product of each of this team's rows with one line of the square.
  template <class Line, class Take>
  KVCONTRACT_DEVICE void multiply(const float (&rows)[tile_rows][side], Line line, Take take) {
    float own[side];
    KVCONTRACT_UNROLL
    for (int index = 0; index < side; ++index) own[index] = line(index);
    for (int row = team_; row < task_.tile.rows; row += teams) {
      float sum = 0;
      KVCONTRACT_UNROLL
      for (int index = 0; index < side; ++index) sum += rows[row][index] * own[index];
      take(row, sum);
    }
  }

  KVCONTRACT_DEVICE void multiply_keys() {
    const CachePart& keys = call_.cache.key;
    for (std::int64_t first = 0; first < keys.length; first += side) {
      const std::int64_t channel = first + column_;
      load_square(keys, shared_.keys, channel);
      for (int row = team_; row < task_.tile.rows; row += teams) {
        const std::int64_t index = shared_.query_offsets[row] + channel;
        shared_.queries[row][column_] =
            channel < keys.length ? load_element(call_.query.element, call_.query.data, index) : 0;
      }
      barrier();
      multiply(
          shared_.queries, [&](int index) { return shared_.square[column_][index]; },
          [&](int row, float sum) {
            float& dot = shared_.weights[row][column_];
            dot = first == 0 ? sum : dot + sum;
          });
      barrier();
    }
  }

  // The online softmax, with a warp for each row.
  KVCONTRACT_DEVICE void weigh(int first_step) {
    for (int row = warp_index(); row < task_.tile.rows; row += block_warps) {
      // Only lane 0 reads what it will write, as shuffles do not order memory.
      const Softmax before = lane_index() == 0 ? shared_.softmaxes[row] : Softmax{-INFINITY, 0};
      float* weights = shared_.weights[row];
      float largest = before.largest_logit;
      for (int token = lane_index(); token < side; token += warp_lanes) {
        float score = call_.scale * weights[token];
        if (call_.soft_cap > 0) score = capped(call_, score);
        weights[token] = shared_.views[row].logit(score, first_step + token);
        largest = fmaxf(largest, weights[token]);
      }
      largest = largest_among<warp_lanes>(largest);
      float total = 0;
      for (int token = lane_index(); token < side; token += warp_lanes) {
        weights[token] = weight_of(weights[token], largest);
        total += weights[token];
      }
      total = sum_among<warp_lanes>(total);
      if (lane_index() == 0) {
        shared_.decays[row] = weight_of(before.largest_logit, largest);
        shared_.softmaxes[row] = {largest, before.total_weight * shared_.decays[row] + total};
      }
    }
  }

  KVCONTRACT_DEVICE void add_values(bool first_tokens) {
    const CachePart& values = call_.cache.value;
    for (std::int64_t first = 0; first < values.length; first += side) {
      const std::int64_t channel = first + column_;
      load_square(values, shared_.values, channel);
      barrier();
      multiply(
          shared_.weights, [&](int index) { return shared_.square[index][column_]; },
          [&](int row, float sum) {
            if (channel >= values.length) return;
            float& total =
                partials_.weighted_values[(task_.first_partial + row) * values.length + channel];
            total = first_tokens ? sum : total * shared_.decays[row] + sum;
          });
      barrier();
    }
  }

  const Attention& call_;
  const Task task_;
  const Partials partials_;
  Shared& shared_ = shared_memory<Shared>();
  const int thread_ = thread_index();
  const int team_ = thread_ / side;
  const int column_ = thread_ % side;
};

KVCONTRACT_DEVICE void run(const AttendAnyCache& kernel) {
  AnyCacheBlock(kernel.call, kernel.tasks[block_index()], kernel.partials).attend();
}

}  // namespace kvcontract::cuda
