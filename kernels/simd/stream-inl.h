// Attention for a few query rows, as in decode, which memory bounds.
//
// A tile is read as eight ascending streams, one from each eighth of its tokens. Each line is asked
// for some steps before its use, since the hardware's prefetcher cannot follow a block table.
#if defined(KVCONTRACT_SIMD_STREAM) == defined(HWY_TARGET_TOGGLE)
#ifdef KVCONTRACT_SIMD_STREAM
#undef KVCONTRACT_SIMD_STREAM
#else
#define KVCONTRACT_SIMD_STREAM
#endif

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <vector>

#include "kernels/simd/copies-inl.h"
#include "kernels/simd/softmax-inl.h"
#include "kernels/simd/steps-inl.h"
#include "kernels/simd/vectors-inl.h"

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace kvcontract::simd::HWY_NAMESPACE {

constexpr std::int32_t tile_bundles = most_tile_tokens / bundle_tokens;
constexpr std::int64_t bytes_ahead = 256;
// The least memory that an entry of the TLB maps.
constexpr std::int64_t tlb_entry_bytes = 4096;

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

// Takes a task's keys, or its values, through a kernel: in place if their rows are whole chunks,
// and else from a copy of one KV head at a time.
class Stream {
 public:
  Stream(const Cache& cache, const CachePart& part, const Task& task,
         StepKernel StepKernels::*which)
      : task_(task),
        scales_(part.scales),
        rows_(task),
        length_(round_up(part.length, chunk_channels)),
        channels_(1, rows_.count * length_),
        recoded_(1, bundle_tokens * length_ / 2),
        stored_(cache, part),
        kernels_(kernels_for(cache.element, rows_.per_step)),
        kernel_(kernels_.*which),
        strides_(stored_.chunk_strides().value_or(ChunkStrides::adjacent(stored_.element_bytes()))),
        row_by_row_(stored_.contiguous() && stored_.chunk_strides()) {
    if (!stored_.chunk_strides()) copy_.emplace(stored_);
    plan_steps();
    plan_stretches(cache.block_size);
  }

  // The queries, or the weighted values.
  float* chunk(std::int64_t row, std::int64_t channel) {
    return channels_[0] + rows_.chunk_at(row, channel, length_);
  }
  // The same, by the row's own order of channels, from which that of recoded chunks differs.
  float* half_chunk(std::int64_t row, std::int64_t channel) {
    const std::int64_t place = kernels_.recode ? recoded_place(channel, length_) : channel;
    return chunk(row, place - place % chunk_channels) + place % chunk_channels;
  }
  std::int64_t length() const { return length_; }
  // What run() leaves out of every element. Only apply_token_scales() knows those of tokens.
  float scale() const { return kernels_.unit * scales_.per_tensor; }

  void apply_token_scales(const Tile& tile, float* scores, std::int64_t width) const {
    if (scales_.per_token.empty()) return;
    for (std::int64_t token = 0; token < tile.tokens; ++token) {
      float* score = scores + token * width;
      for (std::int64_t kv_head = 0; kv_head < task_.kv_heads; ++kv_head) {
        const float factor = scales_.of(tile.row(token, task_.first_kv_head + kv_head));
        for (std::int64_t row = 0; row < rows_.per_kv_head; ++row) *score++ *= factor;
      }
    }
  }

  // Tiles come in order.
  void run(const Tile& tile, const Tile& next, float* scores, std::int64_t width) {
    if (tile.first_token == task_.first_token) deal_shares(tile, &shares_[tile_bundles]);
    std::copy_n(&shares_[tile_bundles], tile_bundles, shares_.begin());
    if (next.tokens > 0) deal_shares(next, &shares_[tile_bundles]);
    fill_tlb();
    const std::int64_t bundle_count = ceil_div(tile.tokens, bundle_tokens);
    Sweep sweep{.steps = steps_,
                .bundles = shares_.data(),
                .steps_ahead = steps_ahead_.data(),
                .bundles_ahead = shares_.data(),
                .bundle_count = bundle_count,
                .length = length_,
                .strides = strides_,
                .recode = kernels_.recode,
                .recoded = reinterpret_cast<std::int16_t*>(recoded_[0]),
                .channels = channels_[0],
                .scores = scores,
                .bundle_stride = width,
                .member_stride = bundle_count * width};
    if (row_by_row_) return kernel_(sweep);

    // Consecutive tokens share lines, so they make a bundle.
    Bundle bundles[tile_bundles];
    for (std::int64_t place = 0; place < bundle_count * bundle_tokens; ++place) {
      const std::int64_t token = std::min(place, tile.tokens - 1);
      bundles[place / bundle_tokens][place % bundle_tokens] =
          copy_ ? copy_->row(token) : stored_.start(tile.row(token, task_.first_kv_head));
    }
    sweep.bundles = bundles;
    sweep.bundle_stride = bundle_tokens * width;
    sweep.member_stride = width;
    if (copy_) {
      run_on_copies(tile, sweep);
    } else {
      kernel_(sweep);
    }
  }

 private:
  // A miss of the TLB stalls the core, even in a prefetch. Misses that come together overlap, so
  // this takes all those of a sweep at once.
  HWY_INLINE void fill_tlb() const {
    const std::uintptr_t to_last = stretch_bytes_ - 1;
    for (const Step& stretch : stretches_) {
      for (const std::byte* share : shares_[stretch.bundle]) {
        const std::byte* first = share + stretch.shift;
        // Where the stretch's second entry starts, if it has one.
        const std::uintptr_t in_last =
            (reinterpret_cast<std::uintptr_t>(first) + to_last) % tlb_entry_bytes;
        __builtin_prefetch(first, 0, 1);
        __builtin_prefetch(first + (to_last - std::min(to_last, in_last)), 0, 1);
      }
    }
  }

  void run_on_copies(const Tile& tile, Sweep sweep) {
    const std::size_t count = copied_tokens / bundle_tokens * rows_.per_kv_head / rows_.per_step;
    for (std::size_t index = 0; index < steps_.size(); index += count) {
      const Step first = steps_[index];
      if (first.bundle >= sweep.bundle_count) continue;
      copy_->fill(tile, std::int64_t{first.bundle} * bundle_tokens,
                  task_.first_kv_head + first.first_row / rows_.per_kv_head);
      sweep.steps = std::span(steps_).subspan(index, count);
      sweep.steps_ahead = &steps_ahead_[index];
      kernel_(sweep);
    }
  }

  // The steps follow the order of memory where they can, and those ahead go on into the next tile.
  void plan_steps() {
    const bool heads_are_inner = row_by_row_ && stored_.heads_are_inner();
    const std::int64_t kv_heads = task_.kv_heads;
    for (std::int64_t at = 0; at < tile_bundles * kv_heads; ++at) {
      const std::int64_t bundle = heads_are_inner ? at / kv_heads : at % tile_bundles;
      const std::int64_t kv_head = heads_are_inner ? at % kv_heads : at / tile_bundles;
      for (std::int64_t row = 0; row < rows_.per_kv_head; row += rows_.per_step) {
        steps_.push_back({static_cast<std::int16_t>(bundle), row == 0,
                          static_cast<std::int32_t>(kv_head * rows_.per_kv_head + row),
                          kv_head * stored_.kv_head_bytes()});
      }
    }
    // Otherwise a head's first step may need any line of that head.
    const std::int64_t rows_ahead =
        row_by_row_ ? ceil_div(bytes_ahead, stored_.row_bytes()) : tile_bundles;
    const std::int64_t count = std::ssize(steps_);
    const std::int64_t distance = std::min(rows_ahead * rows_.per_kv_head / rows_.per_step, count);
    for (std::int64_t index = distance; index < distance + count + most_lead; ++index) {
      steps_ahead_.push_back(steps_[index % count]);
      if (index >= count) steps_ahead_.back().bundle += tile_bundles;
    }
    if (!copy_) return;
    for (Step& step : steps_) step.shift = 0;
  }

  // Cuts what a sweep asks for into stretches of a page's tokens and heads, each about as long as
  // an entry of the TLB.
  void plan_stretches(std::int64_t block_size) {
    const auto fitting = [](std::int64_t stride_bytes, std::int64_t most) {
      if (stride_bytes == 0) return most;
      return std::clamp<std::int64_t>(tlb_entry_bytes / stride_bytes, 1, most);
    };
    // No stretch may cross from one page, or one stream, into the next.
    const std::int64_t whole = std::gcd(block_size, tile_bundles);
    std::int64_t tokens = fitting(stored_.share_stride_bytes(), whole);
    while (whole % tokens != 0) --tokens;
    const std::int64_t kv_heads = fitting(stored_.kv_head_bytes(), task_.kv_heads);
    stretch_bytes_ = (tokens - 1) * stored_.share_stride_bytes() +
                     (kv_heads - 1) * stored_.kv_head_bytes() + stored_.row_bytes();
    for (const Step& step : std::span(steps_ahead_).subspan(most_lead)) {
      if (step.bundle % tokens == 0 && step.first_row % (kv_heads * rows_.per_kv_head) == 0) {
        stretches_.push_back(step);
      }
    }
  }

  // Bundle b takes the tokens b + i * bundle_count, or else the last.
  void deal_shares(const Tile& tile, Bundle* bundles) const {
    const std::int64_t bundle_count = ceil_div(tile.tokens, bundle_tokens);
    const std::byte* shares[most_tile_tokens];
    stored_.find_shares(tile, task_.first_kv_head, shares);
    std::fill(shares + tile.tokens, std::end(shares), shares[tile.tokens - 1]);
    for (std::int64_t bundle = 0; bundle < tile_bundles; ++bundle) {
      KVCONTRACT_UNROLL_BY(8)
      for (int member = 0; member < bundle_tokens; ++member) {
        bundles[bundle][member] = shares[bundle + member * bundle_count];
      }
    }
  }

  const Task& task_;
  const Scales& scales_;
  RowGroups rows_;
  std::int64_t length_;
  Matrix channels_;
  Matrix recoded_;
  StoredRows stored_;
  std::optional<TileCopy> copy_;
  StepKernels kernels_;
  StepKernel kernel_;
  ChunkStrides strides_;
  bool row_by_row_;  // each row is read in place, from memory of its own
  std::array<Bundle, std::size_t{2} * tile_bundles> shares_{};  // of this tile, and of the next
  std::vector<Step> steps_;
  std::vector<Step> steps_ahead_;
  std::vector<Step> stretches_;  // the step in which each starts
  std::int64_t stretch_bytes_ = 0;
};

inline void scale_row(Stream& values, std::int64_t row, float factor) {
  for (std::int64_t channel = 0; channel < values.length(); channel += chunk_channels) {
    float* sums = values.chunk(row, channel);
    for (std::int64_t within = 0; within < chunk_channels; ++within) sums[within] *= factor;
  }
}

// The last token fills the places that are left in the bundles. Its weight there is far too small
// to change a sum, but is not zero, which would make NaN of an infinite value.
inline void weigh_fillers(float* weights, std::int64_t tokens, std::int64_t width) {
  const float* last = weights + (tokens - 1) * width;
  for (std::int64_t at = tokens * width; at < round_up(tokens, bundle_tokens) * width;
       at += width) {
    for (std::int64_t row = 0; row < width; ++row) weights[at + row] = last[row] * 0x1p-40F;
  }
}

inline Partial stream(const Attention& call, const Task& task) {
  const Cache& cache = call.cache;
  const RowGroups groups(task);
  Stream keys(cache, cache.key, task, &StepKernels::score);
  Stream values(cache, cache.value, task, &StepKernels::weigh);
  Matrix whole_row(1, std::max(keys.length(), values.length()));

  // Each KV head's last row is repeated, to fill its last step.
  std::vector<QueryRow> rows(groups.count);
  for (std::int64_t row = 0; row < groups.count; ++row) {
    rows[row] =
        task.row(call, row / groups.per_kv_head, std::min(row % groups.per_kv_head, task.rows - 1));
    widen_query(call, rows[row], keys.scale(), whole_row[0]);
    for (std::int64_t channel = 0; channel < keys.length(); channel += half_chunk_channels) {
      std::copy_n(whole_row[0] + channel, half_chunk_channels, keys.half_chunk(row, channel));
    }
  }

  Softmax softmax(call, rows);
  const std::int64_t width = softmax.width();
  Matrix scores(1, most_tile_tokens * width);
  Tile tile(call, task.sequence, task.first_token, task.end_token, most_tile_tokens);
  while (tile.tokens > 0) {
    const Tile next(call, task.sequence, tile.end_token(), task.end_token, most_tile_tokens);
    keys.run(tile, next, scores[0], width);
    keys.apply_token_scales(tile, scores[0], width);
    softmax.absorb(scores[0], tile.first_token, tile.tokens);
    for (std::int64_t row = 0; row < groups.count; ++row) {
      if (softmax.decay()[row] != 1) scale_row(values, row, softmax.decay()[row]);
    }
    values.apply_token_scales(tile, scores[0], width);
    weigh_fillers(scores[0], tile.tokens, width);
    values.run(tile, next, scores[0], width);
    tile = next;
  }

  Partial partial;
  for (std::int64_t row = 0; row < groups.count; ++row) {
    if (row % groups.per_kv_head >= task.rows) continue;
    scale_row(values, row, values.scale());
    for (std::int64_t channel = 0; channel < values.length(); channel += half_chunk_channels) {
      std::copy_n(values.half_chunk(row, channel), half_chunk_channels, whole_row[0] + channel);
    }
    softmax.add_row_to(partial, row, whole_row[0], 1);
  }
  return partial;
}

}  // namespace kvcontract::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
