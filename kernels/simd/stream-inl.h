// Attention for a few query rows, as in decode, which memory bounds.
//
// A tile is read as four ascending streams, one from each quarter of its tokens: one core gets more
// from memory that way than from a single stream. Each line is asked for shortly before its use, so
// that it is still in the L1 cache. The hardware's prefetcher cannot follow a block table.
#if defined(KVCONTRACT_SIMD_STREAM) == defined(HWY_TARGET_TOGGLE)
#ifdef KVCONTRACT_SIMD_STREAM
#undef KVCONTRACT_SIMD_STREAM
#else
#define KVCONTRACT_SIMD_STREAM
#endif

#include <algorithm>
#include <optional>
#include <vector>

#include "kernels/simd/quads-inl.h"
#include "kernels/simd/softmax-inl.h"
#include "kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvcontract::simd::HWY_NAMESPACE {

constexpr std::int32_t tile_quads = most_tile_tokens / quad_tokens;
constexpr std::int64_t bytes_ahead = 2048;  // in each stream

// A task's query rows, as the kernels take them: those of a KV head, in steps of 1, 2 or 4.
struct RowGroups {
  explicit RowGroups(const Task& task)
      : per_step(task.rows <= 2 ? task.rows : 4),
        per_kv_head(round_up(task.rows, per_step)),
        count(task.kv_heads * per_kv_head) {}

  // Where a row's chunk lies among the queries or the weighted values.
  std::int64_t chunk_at(std::int64_t row, std::int64_t channel, std::int64_t length) const {
    return (row - row % per_step) * length + channel * per_step + row % per_step * chunk_channels;
  }

  std::int64_t per_step;
  std::int64_t per_kv_head;
  std::int64_t count;
};

// Takes a task's keys, or its values, through a kernel. Floats with adjacent channels are read in
// place, and anything else from a copy of one KV head at a time.
class Stream {
 public:
  Stream(const Cache& cache, const CachePart& part, const Task& task,
         QuadKernel QuadKernels::*which)
      : task_(task),
        rows_(task),
        length_(round_up(part.length, chunk_channels)),
        channels_(1, rows_.count * length_),
        stored_(cache, part) {
    if (!stored_.contiguous() || !has_kernels(cache.element) || length_ != part.length) {
      staging_.emplace(cache, part);
    }
    kernel_ = kernels_for(staging_ ? Element::f32 : cache.element, rows_.per_step).*which;

    // The steps follow the order of memory, and go on into the next tile.
    const std::int64_t kv_heads = staging_ ? 1 : task.kv_heads;
    const bool heads_are_inner = stored_.heads_are_inner();
    for (std::int64_t at = 0; at < tile_quads * kv_heads; ++at) {
      const std::int64_t quad = heads_are_inner ? at / kv_heads : at % tile_quads;
      const std::int64_t kv_head = heads_are_inner ? at % kv_heads : at / tile_quads;
      for (std::int64_t row = 0; row < rows_.per_kv_head; row += rows_.per_step) {
        steps_.push_back({static_cast<std::int32_t>(quad),
                          static_cast<std::int32_t>(kv_head * rows_.per_kv_head + row),
                          kv_head * stored_.kv_head_bytes()});
      }
    }
    steps_per_tile_ = steps_.size();
    const std::int64_t rows_ahead = ceil_div(bytes_ahead, stored_.row_bytes());
    const std::size_t steps_ahead = staging_ ? 0 : rows_ahead * rows_.per_kv_head / rows_.per_step;
    for (std::size_t index = 0; index < std::min(steps_ahead, steps_per_tile_); ++index) {
      steps_.push_back(steps_[index]);
      steps_.back().quad += tile_quads;
    }
  }

  // The queries, or the weighted values.
  float* chunk(std::int64_t row, std::int64_t channel) {
    return channels_[0] + rows_.chunk_at(row, channel, length_);
  }
  std::int64_t length() const { return length_; }

  void run(const Tile& tile, const Tile& next, float* scores, std::int64_t width) {
    Quad quads[2 * tile_quads];
    Sweep sweep{.steps = std::span(steps_).first(steps_per_tile_),
                .ahead = &steps_[steps_.size() - steps_per_tile_],
                .quads = quads,
                .quad_count = ceil_div(tile.tokens, quad_tokens),
                .length = length_,
                .channels = channels_[0],
                .scores = scores,
                .width = width};
    const std::int64_t first = task_.first_kv_head;
    if (!staging_) {
      for (const std::int64_t half : {0, 1}) {
        const Tile& which = half == 1 && next.tokens > 0 ? next : tile;
        deal(which.tokens, quads + half * tile_quads,
             [&](std::int64_t token) { return stored_.start(which.row(token, first)); });
      }
      return kernel_(sweep);
    }
    for (std::int64_t kv_head = first; kv_head < first + task_.kv_heads; ++kv_head) {
      const bool last = kv_head + 1 == first + task_.kv_heads;
      Matrix& staged =
          staging_->read(tile, kv_head, last ? next : tile, last ? first : kv_head + 1);
      deal(tile.tokens, quads,
           [&](std::int64_t token) { return reinterpret_cast<const std::byte*>(staged[token]); });
      kernel_(sweep);
      sweep.channels += rows_.per_kv_head * length_;
      sweep.scores += rows_.per_kv_head;
    }
  }

 private:
  // The last token also fills the places that are left, where its weight is zero.
  template <class Start>
  static void deal(std::int64_t tokens, Quad* quads, Start start) {
    const std::int64_t quad_count = ceil_div(tokens, quad_tokens);
    for (std::int64_t quad = 0; quad < tile_quads; ++quad) {
      for (std::int64_t member = 0; member < quad_tokens; ++member) {
        quads[quad][member] = start(std::min(quad + member * quad_count, tokens - 1));
      }
    }
  }

  const Task& task_;
  RowGroups rows_;
  std::int64_t length_;
  Matrix channels_;
  StoredRows stored_;
  std::optional<Staging> staging_;
  QuadKernel kernel_;
  std::vector<Step> steps_;
  std::size_t steps_per_tile_;
};

inline void decay_row(Stream& values, std::int64_t row, float decay) {
  for (std::int64_t channel = 0; channel < values.length(); channel += chunk_channels) {
    float* sums = values.chunk(row, channel);
    for (std::int64_t within = 0; within < chunk_channels; ++within) sums[within] *= decay;
  }
}

inline Partial stream(const Attention& call, const Task& task) {
  const Cache& cache = call.cache;
  const RowGroups groups(task);
  Stream keys(cache, cache.key, task, &QuadKernels::score);
  Stream values(cache, cache.value, task, &QuadKernels::weigh);
  Matrix whole_row(1, std::max(keys.length(), values.length()));

  // Each KV head's last row is repeated, to fill its last step.
  std::vector<QueryRow> rows(groups.count);
  for (std::int64_t row = 0; row < groups.count; ++row) {
    rows[row] =
        task.row(call, row / groups.per_kv_head, std::min(row % groups.per_kv_head, task.rows - 1));
    widen_query(call, rows[row], whole_row[0]);
    for (std::int64_t channel = 0; channel < keys.length(); channel += chunk_channels) {
      std::copy_n(whole_row[0] + channel, chunk_channels, keys.chunk(row, channel));
    }
  }

  Softmax softmax(call, rows);
  const std::int64_t width = softmax.width();
  Matrix scores(1, most_tile_tokens * width);
  Tile tile(call, task.sequence, task.first_token, task.end_token);
  while (tile.tokens > 0) {
    const Tile next(call, task.sequence, tile.end_token(), task.end_token);
    keys.run(tile, next, scores[0], width);
    softmax.absorb(scores[0], tile.first_token, tile.tokens);
    std::fill(scores[0] + tile.tokens * width, scores[0] + most_tile_tokens * width, 0.0F);
    for (std::int64_t row = 0; row < groups.count; ++row) {
      if (softmax.decay()[row] != 1) decay_row(values, row, softmax.decay()[row]);
    }
    values.run(tile, next, scores[0], width);
    tile = next;
  }

  Partial partial;
  for (std::int64_t row = 0; row < groups.count; ++row) {
    if (row % groups.per_kv_head >= task.rows) continue;
    for (std::int64_t channel = 0; channel < values.length(); channel += chunk_channels) {
      std::copy_n(values.chunk(row, channel), chunk_channels, whole_row[0] + channel);
    }
    softmax.add_row_to(partial, row, whole_row[0], 1);
  }
  return partial;
}

}  // namespace kvcontract::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
