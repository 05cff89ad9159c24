// Attention for a few query rows, as in decode, which memory bounds.
//
// Tiles of tokens are the outer loop and KV heads the inner, so a page is read while it is in the
// cache. A vector of K or V is loaded once for up to four query rows, straight from its page.
#if defined(KVCONTRACT_SIMD_STREAM) == defined(HWY_TARGET_TOGGLE)
#ifdef KVCONTRACT_SIMD_STREAM
#undef KVCONTRACT_SIMD_STREAM
#else
#define KVCONTRACT_SIMD_STREAM
#endif

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/simd/softmax-inl.h"
#include "kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvcontract::simd::HWY_NAMESPACE {

constexpr std::int64_t stream_tokens = 16;
// Enough independent sums to hide the latency of a multiply-add.
constexpr int stream_sums = 8;

// Asks for a list of rows a few at a time, so that they arrive during the arithmetic.
struct Prefetcher {
  const std::byte* const* next;
  const std::byte* const* end;
  std::int64_t row_bytes;
  std::int64_t rows_per_step;

  HWY_INLINE void step() {
    for (const auto* stop = next + std::min(rows_per_step, end - next); next != stop; ++next) {
      for (std::int64_t byte = 0; byte < row_bytes; byte += cache_line_bytes) {
        __builtin_prefetch(*next + byte, 0, 2);
      }
    }
  }
};

// One KV head's keys or values in a tile, and the query rows that share them.
struct Pass {
  // Each token's row is `shift` bytes past its start. The last start is repeated to fill a tile.
  const std::byte* const* starts;
  std::int64_t shift;
  std::int64_t tokens;
  std::int64_t length;  // a whole number of vectors
  float* channels;      // [rows, length]: the queries, or the weighted values
  std::int64_t channels_stride;
  float* scores;  // [tokens, rows]: the dot products, or the weights
  std::int64_t scores_stride;
  const float* decay;  // [rows]

  template <class Codec>
  HWY_INLINE Vector load_at(std::int64_t token, std::int64_t channel) const {
    return load<Codec>(reinterpret_cast<const typename Codec::Bits*>(starts[token] + shift) +
                       channel);
  }
};

#if HWY_TARGET == HWY_SCALAR

HWY_INLINE void sum_each_of_four(const Vector* vectors, float* sums) {
  for (int index = 0; index < 4; ++index) sums[index] = hn::GetLane(vectors[index]);
}

#else

template <class Tag>
HWY_INLINE void store_sum_of_quads(Tag tag, hn::Vec<Tag> quads, float* sums) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    hn::StoreU(quads, tag, sums);
  } else {
    const hn::Half<Tag> half;
    store_sum_of_quads(half, hn::Add(hn::LowerHalf(half, quads), hn::UpperHalf(half, quads)), sums);
  }
}

HWY_INLINE Vector fold(Vector a, Vector b) {
  return hn::Add(hn::InterleaveLower(floats, a, b), hn::InterleaveUpper(floats, a, b));
}

// A transposition that adds as it goes, at half the cost of four sums of lanes.
HWY_INLINE void sum_each_of_four(const Vector* vectors, float* sums) {
  store_sum_of_quads(floats, fold(fold(vectors[0], vectors[2]), fold(vectors[1], vectors[3])),
                     sums);
}

#endif

// scores[token, row] = dot(channels[row], key[token])
template <class Codec, int Rows>
void score_keys(const Pass& arguments, Prefetcher& prefetcher) {
  const Pass pass = arguments;
  Prefetcher ahead = prefetcher;
  constexpr int tokens = stream_sums / Rows;
  for (std::int64_t first = 0; first < pass.tokens; first += tokens) {
    ahead.step();
    Vector sums[stream_sums];
#pragma GCC unroll 8
    for (Vector& sum : sums) sum = hn::Zero(floats);
    for (std::int64_t channel = 0; channel < pass.length; channel += lanes) {
#pragma GCC unroll 8
      for (int token = 0; token < tokens; ++token) {
        const Vector key = pass.load_at<Codec>(first + token, channel);
#pragma GCC unroll 4
        for (int row = 0; row < Rows; ++row) {
          const Vector query =
              hn::Load(floats, pass.channels + row * pass.channels_stride + channel);
          sums[token * Rows + row] = hn::MulAdd(query, key, sums[token * Rows + row]);
        }
      }
    }
    float dots[stream_sums];
    sum_each_of_four(sums, dots);
    sum_each_of_four(sums + 4, dots + 4);
#pragma GCC unroll 8
    for (int token = 0; token < tokens; ++token) {
      std::memcpy(pass.scores + (first + token) * pass.scores_stride, dots + token * Rows,
                  Rows * sizeof(float));
    }
  }
  prefetcher = ahead;
}

template <class Codec, int Rows, int Vectors>
HWY_INLINE void weigh_channels(const Pass& pass, std::int64_t first) {
  Vector sums[Rows * Vectors];
#pragma GCC unroll 8
  for (Vector& sum : sums) sum = hn::Zero(floats);
  for (std::int64_t token = 0; token < pass.tokens; ++token) {
#pragma GCC unroll 8
    for (int vector = 0; vector < Vectors; ++vector) {
      const Vector value = pass.load_at<Codec>(token, first + vector * lanes);
#pragma GCC unroll 4
      for (int row = 0; row < Rows; ++row) {
        const Vector weight = hn::Set(floats, pass.scores[token * pass.scores_stride + row]);
        sums[row * Vectors + vector] = hn::MulAdd(weight, value, sums[row * Vectors + vector]);
      }
    }
  }
#pragma GCC unroll 8
  for (int index = 0; index < Rows * Vectors; ++index) {
    const int row = index / Vectors;
    float* at = pass.channels + row * pass.channels_stride + first + index % Vectors * lanes;
    const Vector decay = hn::Set(floats, pass.decay[row]);
    hn::Store(hn::MulAdd(decay, hn::Load(floats, at), sums[index]), floats, at);
  }
}

// channels[row] = decay[row] * channels[row] + sum(scores[token, row] * value[token])
template <class Codec, int Rows>
void weigh_values(const Pass& arguments, Prefetcher& prefetcher) {
  const Pass pass = arguments;
  Prefetcher ahead = prefetcher;
  constexpr int vectors = stream_sums / Rows;
  std::int64_t first = 0;
  for (; first + vectors * lanes <= pass.length; first += vectors * lanes) {
    ahead.step();
    weigh_channels<Codec, Rows, vectors>(pass, first);
  }
  for (; first < pass.length; first += lanes) weigh_channels<Codec, Rows, 1>(pass, first);
  prefetcher = ahead;
}

using PassKernel = void (*)(const Pass&, Prefetcher&);
struct PassKernels {
  PassKernel score;
  PassKernel weigh;
};

template <class Codec>
PassKernels kernels_for(std::int64_t rows) {
  if (rows == 1) return {score_keys<Codec, 1>, weigh_values<Codec, 1>};
  if (rows == 2) return {score_keys<Codec, 2>, weigh_values<Codec, 2>};
  return {score_keys<Codec, 4>, weigh_values<Codec, 4>};
}

inline PassKernels kernels_for(Element element, std::int64_t rows) {
  if (element == Element::f16) return kernels_for<F16Codec>(rows);
  return element == Element::bf16 ? kernels_for<Bf16Codec>(rows) : kernels_for<F32Codec>(rows);
}

// Takes a task's keys, or its values, through a kernel.
class Stream {
 public:
  Stream(const Cache& cache, const CachePart& part, const Task& task, std::int64_t rows_per_pass,
         PassKernel PassKernels::*which)
      : task_(task),
        rows_per_pass_(rows_per_pass),
        length_(round_up(part.length, lanes)),
        staging_(cache, part, stream_tokens),
        in_place_(staging_.stored().contiguous() && !is_quantised(cache.element) &&
                  length_ == part.length),
        kernel_(kernels_for(in_place_ ? cache.element : Element::f32, rows_per_pass).*which),
        ahead_(stream_tokens * task.kv_heads) {
    steps_ = std::max<std::int64_t>(1, which == &PassKernels::score
                                           ? stream_tokens * rows_per_pass / stream_sums
                                           : length_ / lanes * rows_per_pass / stream_sums) *
             task.kv_heads * ceil_div(task.rows, rows_per_pass);
  }

  // The tile's rows, in the order in which they lie in a page.
  Prefetcher prefetcher(const Tile& tile) {
    const StoredRows& stored = staging_.stored();
    const std::int64_t kv_heads = task_.kv_heads;
    const std::int64_t tokens = stored.contiguous() ? tile.tokens : 0;
    const bool heads_are_inner = stored.heads_are_inner();
    const std::int64_t step = heads_are_inner ? 1 : tokens;
    const std::int64_t kv_head_bytes = stored.kv_head_bytes();
    for (std::int64_t token = 0; token < tokens; ++token) {
      const std::byte* start = stored.start(tile.row(token, task_.first_kv_head));
      const std::byte** to = &ahead_[heads_are_inner ? token * kv_heads : token];
      for (std::int64_t kv_head = 0; kv_head < kv_heads; ++kv_head) {
        to[kv_head * step] = start + kv_head * kv_head_bytes;
      }
    }
    return {ahead_.data(), ahead_.data() + tokens * kv_heads, stored.row_bytes()};
  }

  void run(const Tile& tile, Matrix& channels, float* scores, const Softmax& softmax,
           Prefetcher ahead) {
    ahead.rows_per_step = ceil_div(ahead.end - ahead.next, steps_);
    std::array<const std::byte*, stream_tokens> starts;
    Pass pass{.starts = starts.data(),
              .tokens = tile.tokens,
              .length = length_,
              .channels_stride = channels.stride(),
              .scores_stride = softmax.width()};
    std::int64_t row = 0;
    for (std::int64_t kv_head = 0; kv_head < task_.kv_heads; ++kv_head) {
      if (!in_place_) {
        Matrix& staged = staging_.read(tile, task_.first_kv_head + kv_head);
        for (std::int64_t token = 0; token < stream_tokens; ++token) {
          starts[token] = reinterpret_cast<const std::byte*>(staged[token]);
        }
      } else if (kv_head == 0) {
        for (std::int64_t token = 0; token < stream_tokens; ++token) {
          starts[token] = staging_.stored().start(
              tile.row(std::min(token, tile.tokens - 1), task_.first_kv_head));
        }
      } else {
        pass.shift += staging_.stored().kv_head_bytes();
      }
      for (std::int64_t done = 0; done < task_.rows; done += rows_per_pass_) {
        pass.channels = channels[row];
        pass.scores = scores + row;
        pass.decay = softmax.decay() + row;
        kernel_(pass, ahead);
        row += rows_per_pass_;
      }
    }
  }

 private:
  const Task& task_;
  std::int64_t rows_per_pass_;
  std::int64_t length_;
  Staging staging_;
  bool in_place_;
  PassKernel kernel_;
  std::int64_t steps_;
  std::vector<const std::byte*> ahead_;
};

inline Partial stream(const Attention& call, const Task& task) {
  // Each KV head's last row is repeated, to fill its last pass.
  const std::int64_t rows_per_pass = task.rows <= 2 ? task.rows : 4;
  const std::int64_t padded_rows = round_up(task.rows, rows_per_pass);
  const Cache& cache = call.cache;
  std::vector<QueryRow> rows(task.kv_heads * padded_rows);
  Matrix queries(std::ssize(rows), cache.key.length);
  for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
    rows[row] = task.row(call, row / padded_rows, std::min(row % padded_rows, task.rows - 1));
    widen_query(call, rows[row], queries[row]);
  }

  Softmax softmax(call, rows);
  Matrix scores(1, stream_tokens * softmax.width());
  Matrix weighted(std::ssize(rows), cache.value.length);
  Stream keys(cache, cache.key, task, rows_per_pass, &PassKernels::score);
  Stream values(cache, cache.value, task, rows_per_pass, &PassKernels::weigh);
  Tile tile(call, task.sequence, task.first_token, task.end_token, stream_tokens);
  while (tile.tokens > 0) {
    const Tile next(call, task.sequence, tile.end_token(), task.end_token, stream_tokens);
    keys.run(tile, queries, scores[0], softmax, values.prefetcher(tile));
    softmax.absorb(scores[0], tile.first_token, tile.tokens);
    values.run(tile, weighted, scores[0], softmax, keys.prefetcher(next));
    tile = next;
  }

  Partial partial;
  for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
    if (row % padded_rows < task.rows) softmax.add_row_to(partial, row, weighted[row], 1);
  }
  return partial;
}

}  // namespace kvcontract::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
