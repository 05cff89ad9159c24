// Attention for the usual cache: f16 or bf16 like its queries, in aligned runs of 8 channels.
//
// A warp works alone, on 16 tokens at a time. A product is the same in any order of channels, so
// each lane reads whole packets, and the channels are renumbered to suit the operands.
#pragma once

#include "kernels/cuda/rows.h"
#include "kernels/cuda/tile_stream.h"

namespace kvcontract::cuda {

template <Element Type, int Length>
class TensorCoreWarp {
 public:
  KVCONTRACT_DEVICE TensorCoreWarp(const Attention& call, const Task& task)
      : call_(call), task_(task) {}

  KVCONTRACT_DEVICE void attend(const Partials& partials) {
    TileStream<Length> stream(call_, task_);
    load_queries();
    for (int step = 0; step < task_.tokens; step += tile_tokens) {
      Sums scores[2] = {};
      multiply_keys(stream.keys(step), scores);
      const Left weights = weigh(scores, step);
      add_values(stream.values(), weights);
    }
    store(partials);
    stream.drain();
  }

 private:
  using Bits = std::uint16_t;
  static constexpr int key_packets = Length / 32;    // the 4 lanes of a quad share a key
  static constexpr int value_packets = Length / 64;  // and a lane of each of the 8 quads, a value

  KVCONTRACT_DEVICE int key_channel(int packet) const { return 32 * packet + 8 * member_; }

  // The four tokens of a tile whose weights and values this lane holds.
  KVCONTRACT_DEVICE int token_of(int index) const {
    return 8 * (index / 2) + 2 * member_ + index % 2;
  }

  // Element by element, as a query may have any alignment. Spare rows repeat the last, and spare
  // channels are zeros.
  KVCONTRACT_DEVICE void load_queries() {
    KVCONTRACT_UNROLL
    for (int half = 0; half < 2; ++half) {
      const QueryRow row =
          row_of(call_, task_.tile, std::min(quad_ + 8 * half, task_.tile.rows - 1));
      views_[half] = view_of(call_, task_, row);
      const Bits* query =
          static_cast<const Bits*>(call_.query.data) + call_.query.row(row.query, row.query_head);
      KVCONTRACT_UNROLL
      for (int word = 0; word < 4 * key_packets; ++word) {
        const int channel = key_channel(word / 4) + 2 * (word % 4);
        queries_[word / 4][word / 2 % 2].pairs[2 * (word % 2) + half] =
            key_channel(word / 4) < call_.cache.key.length
                ? query[channel] | Pair{query[channel + 1]} << 16
                : 0;
      }
    }
  }

  // scores[half] is of the rows against 8 of the tile's tokens.
  KVCONTRACT_DEVICE void multiply_keys(TokenTile<Length>& tile, Sums (&scores)[2]) const {
    KVCONTRACT_UNROLL
    for (int packet = 0; packet < key_packets; ++packet) {
      KVCONTRACT_UNROLL
      for (int half = 0; half < 2; ++half) {
        const auto [key] = tile.at(quad_ + 8 * half, key_channel(packet) / packet_channels);
        multiply_add(Type, queries_[packet][0], {{key[0], key[1]}}, scores[half]);
        multiply_add(Type, queries_[packet][1], {{key[2], key[3]}}, scores[half]);
      }
    }
  }

  // The online softmax. A quad shares its rows' largest logits, but each lane has its own totals.
  KVCONTRACT_DEVICE Left weigh(const Sums (&scores)[2], int first_step) {
    Left weights;
    KVCONTRACT_UNROLL
    for (int half = 0; half < 2; ++half) {
      Softmax& softmax = softmaxes_[half];
      float terms[4];
      KVCONTRACT_UNROLL
      for (int index = 0; index < 4; ++index) {
        terms[index] = call_.scale * scores[index / 2].at[half][index % 2];
      }
      if (call_.soft_cap > 0) {
        KVCONTRACT_UNROLL
        for (float& term : terms) term = capped(call_, term);
      }
      float largest = softmax.largest_logit;
      KVCONTRACT_UNROLL
      for (int index = 0; index < 4; ++index) {
        terms[index] = views_[half].logit(terms[index], first_step + token_of(index));
        largest = fmaxf(largest, terms[index]);
      }
      largest = largest_among<4>(largest);

      const float decay = weight_of(softmax.largest_logit, largest);
      softmax = {largest, softmax.total_weight * decay};
      KVCONTRACT_UNROLL
      for (float& term : terms) {
        term = weight_of(term, largest);
        softmax.total_weight += term;
      }
      KVCONTRACT_UNROLL
      for (int index = 0; index < 16 * value_packets; ++index) {
        sums_[index / 16][index / 2 % 8].at[half][index % 2] *= decay;
      }
      weights.pairs[half] = round_pair(Type, terms[0], terms[1]);
      weights.pairs[2 + half] = round_pair(Type, terms[2], terms[3]);
    }
    return weights;
  }

  KVCONTRACT_DEVICE void add_values(TokenTile<Length>& tile, Left weights) {
    KVCONTRACT_UNROLL
    for (int packet = 0; packet < value_packets; ++packet) {
      Packet<Pair> values[4];
      KVCONTRACT_UNROLL
      for (int index = 0; index < 4; ++index) {
        values[index] = tile.at(token_of(index), 8 * packet + quad_);
      }
      KVCONTRACT_UNROLL
      for (int channel = 0; channel < 8; ++channel) {
        // A pair in memory is two channels of a token, and the operand is two tokens of a channel.
        const auto pair_from = [&](int index) {
          const Pair first = values[index].words[channel / 2];
          const Pair second = values[index + 1].words[channel / 2];
          return channel % 2 == 0 ? (first & 0xffff) | second << 16
                                  : first >> 16 | (second & 0xffff0000);
        };
        multiply_add(Type, weights, {{pair_from(0), pair_from(2)}}, sums_[packet][channel]);
      }
    }
  }

  KVCONTRACT_DEVICE void store(const Partials& partials) const {
    const std::int64_t length = call_.cache.value.length;
    KVCONTRACT_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float total_weight = sum_among<4>(softmaxes_[half].total_weight);
      const int row = quad_ + 8 * half;
      if (row >= task_.tile.rows) continue;
      const std::int64_t partial = task_.first_partial + row;
      if (member_ == 0)
        partials.softmaxes[partial] = {softmaxes_[half].largest_logit, total_weight};
      // Column c of sums_[packet][i] is channel 64 * packet + 8 * c + i.
      KVCONTRACT_UNROLL
      for (int first = 0; first < 16 * value_packets; first += 4) {
        const int channel = 64 * (first / 16) + 16 * member_ + first % 16;
        const auto sum = [&](int next) {
          return sums_[first / 16][first % 8 + next].at[half][first / 8 % 2];
        };
        if (channel >= length) continue;
        store_packet(partials.weighted_values + partial * length + channel,
                     {{sum(0), sum(1), sum(2), sum(3)}});
      }
    }
  }

  const Attention& call_;
  const Task task_;
  const int quad_ = lane_index() / 4;
  const int member_ = lane_index() % 4;

  // A lane works on two rows, `quad_` and `quad_ + 8`: one in each half of the tile.
  RowView views_[2];
  Softmax softmaxes_[2] = {{-INFINITY, 0}, {-INFINITY, 0}};
  Left queries_[key_packets][2];
  Sums sums_[value_packets][8] = {};
};

template <Element Type, int Length>
KVCONTRACT_DEVICE void run(const AttendOnTensorCores<Type, Length>& kernel) {
  if (warp_in_grid() >= std::ssize(kernel.tasks)) return;
  TensorCoreWarp<Type, Length>(kernel.call, kernel.tasks[warp_in_grid()]).attend(kernel.partials);
}

}  // namespace kvcontract::cuda
