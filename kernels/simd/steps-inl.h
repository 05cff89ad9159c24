// The inner loops of decode. A step takes one KV head of a bundle of eight tokens, and loads each
// vector of K or V once for up to four query rows.
#if defined(KVCONTRACT_SIMD_STEPS) == defined(HWY_TARGET_TOGGLE)
#ifdef KVCONTRACT_SIMD_STEPS
#undef KVCONTRACT_SIMD_STEPS
#else
#define KVCONTRACT_SIMD_STEPS
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "kernels/simd/vectors-inl.h"

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace kvcontract::simd::HWY_NAMESPACE {

constexpr int bundle_tokens = 8;

// Each token of a bundle is prefetched a step further ahead than the one before it.
constexpr int most_lead = bundle_tokens - 1;

// Where each of a bundle's tokens starts.
using Bundle = std::array<const std::byte*, bundle_tokens>;

struct Step {
  std::int16_t bundle;
  bool starts_head;  // its rows are the first of their KV head
  std::int32_t first_row;
  std::int64_t shift;  // in bytes, from a token's start to this head
};

// Wide vectors recode two chunks at once. That leaves the first halves of both in one chunk, and
// the second halves in the next, so the queries and the weighted values are kept in that order too.
constexpr int chunks_recoded_together = lanes >= 8 ? 2 : 1;

// Where recode_bundle() puts the half of a chunk that starts at `channel`.
inline std::int64_t recoded_place(std::int64_t channel, std::int64_t length) {
  const std::int64_t pair = channel - channel % (2 * chunk_channels);
  if (chunks_recoded_together == 1 || pair + 2 * chunk_channels > length) return channel;
  constexpr std::int64_t order[] = {0, 2, 1, 3};
  return pair + order[(channel - pair) / half_chunk_channels] * half_chunk_channels;
}

// Writes a bundle's rows of fp8 as f16: [chunks, bundle_tokens, chunk_channels].
template <class Codec, int Chunks = chunks_recoded_together>
void recode_bundle(const Bundle& bundle, std::int64_t shift, std::int64_t chunk_bytes,
                   std::int64_t length, std::int16_t* to) {
  constexpr std::int64_t to_next_chunk = bundle_tokens * chunk_channels;
  constexpr std::int64_t to_second = Chunks == 2 ? to_next_chunk : half_chunk_channels;
  const Bundle rows = bundle;  // which no store can alias
  for (; length >= Chunks * chunk_channels; length -= Chunks * chunk_channels) {
    if (Chunks == 1 || chunk_bytes == chunk_channels) {
      KVCONTRACT_UNROLL_BY(8)
      for (int token = 0; token < bundle_tokens; ++token, to += chunk_channels) {
        recode_chunks<Codec>(load_fp8<Chunks>(rows[token] + shift), to, to + to_second);
      }
    } else if constexpr (Chunks == 2) {
      const hn::FixedTag<std::int8_t, Chunks * chunk_channels> pair;
      KVCONTRACT_UNROLL_BY(8)
      for (int token = 0; token < bundle_tokens; ++token, to += chunk_channels) {
        const std::byte* from = rows[token] + shift;
        const auto codes = hn::Combine(pair, load_fp8<1>(from + chunk_bytes), load_fp8<1>(from));
        recode_chunks<Codec>(codes, to, to + to_second);
      }
    }
    to += (Chunks - 1) * to_next_chunk;
    shift += Chunks * chunk_bytes;
  }
  if constexpr (Chunks == 2) {
    if (length > 0) recode_bundle<Codec, 1>(bundle, shift, chunk_bytes, length, to);
  }
}

using Recode = decltype(&recode_bundle<F8e5m2Codec>);

// One pass over a tile's keys or values.
struct Sweep {
  std::span<const Step> steps;  // those of bundles past `bundle_count` are skipped
  const Bundle* bundles;
  // [steps + most_lead]: a step prefetches its token i from the step that is i entries further on.
  const Step* steps_ahead;
  const Bundle* bundles_ahead;
  std::int64_t bundle_count;
  std::int64_t length;  // a whole number of chunks
  ChunkStrides strides;
  Recode recode;  // for fp8, into `recoded`
  std::int16_t* recoded;
  // The queries, or the weighted values: for the rows of each step, [chunks, rows, chunk_channels].
  float* channels;
  float* scores;  // [tokens, width]: the dot products, or the weights
  // Among the scores: from one bundle to the next, and from one token of a bundle to the next.
  std::int64_t bundle_stride;
  std::int64_t member_stride;

  float* first_scores(Step step) const {
    return scores + (step.bundle * bundle_stride + step.first_row);
  }
};

// Some tokens of a step, chunk after chunk, where they lie in the cache.
template <class Codec, int Tokens>
class InPlace {
 public:
  static constexpr int stored_chunk_bytes = chunk_channels * sizeof(typename Codec::Bits);

  HWY_INLINE InPlace(const Sweep& sweep, Step step, int first_token)
      : chunk_bytes_(sweep.strides.chunk_bytes),
        low_(step.shift),
        high_(step.shift + sweep.strides.half_bytes) {
    KVCONTRACT_UNROLL_BY(16)
    for (int token = 0; token < Tokens; ++token) {
      starts_[token] = sweep.bundles[step.bundle][first_token + token];
    }
  }

  HWY_INLINE void load(int token, Vector* to) const {
    load_chunk<Codec>(starts_[token] + low_, starts_[token] + high_, to);
  }
  HWY_INLINE void advance() {
    low_ += chunk_bytes_;
    high_ += chunk_bytes_;
  }

 private:
  std::int64_t chunk_bytes_;
  std::int64_t low_;
  std::int64_t high_;
  const std::byte* starts_[Tokens];
};

// The same for fp8, which passes through the L1 cache as f16, a step at a time. Zen 3 converts f16
// from memory twice as fast as from a register, and a head's further rows need no recoding.
template <class Codec, int Tokens>
class Recoded {
 public:
  static constexpr int stored_chunk_bytes = chunk_channels;

  HWY_INLINE Recoded(const Sweep& sweep, Step step, int first_token)
      : at_(sweep.recoded + first_token * chunk_channels) {
    if (first_token > 0 || !step.starts_head) return;
    sweep.recode(sweep.bundles[step.bundle], step.shift, sweep.strides.chunk_bytes, sweep.length,
                 sweep.recoded);
  }

  HWY_INLINE void load(int token, Vector* to) const {
    load_chunk<Codec>(reinterpret_cast<const std::byte*>(at_ + token * chunk_channels), to);
  }
  HWY_INLINE void advance() { at_ += bundle_tokens * chunk_channels; }

 private:
  const std::int16_t* at_;
};

// Asks for later steps' memory at the rate at which this one is read, a line of each token in turn.
// In a burst, the requests overlap with the arithmetic far less. The streams are staggered, so that
// they do not all start a page at once, where the hardware's prefetcher has yet to find them.
class Prefetcher {
 public:
  HWY_INLINE Prefetcher(const Sweep& sweep, std::size_t step_index, Bundle& storage)
      : next_(storage.data()) {
    KVCONTRACT_UNROLL_BY(16)
    for (int token = 0; token < bundle_tokens; ++token) {
      const Step ahead = sweep.steps_ahead[step_index + token];
      const std::byte* row = sweep.bundles_ahead[ahead.bundle][token] + ahead.shift;
      asm("" : "+r"(row));  // or GCC gathers these in vectors, which the multiply-adds need
      next_[token] = row;
    }
  }

  template <int Bytes>
  HWY_INLINE void ask_for() {
    constexpr int lines = std::max<int>(Bytes / cache_line_bytes, 1);
    constexpr int tokens = std::min(lines, bundle_tokens);
    KVCONTRACT_UNROLL_BY(16)
    for (int line = 0; line < lines; ++line) {
      const std::byte*& next = next_[turn_ + line % tokens];
      __builtin_prefetch(next);
      next += Bytes / lines;
    }
    turn_ = (turn_ + tokens) % bundle_tokens;
  }

 private:
  const std::byte** next_;  // apart, so that turn_ can stay in a register
  std::size_t turn_ = 0;
};

// Stores the sum of a vector's blocks of four lanes.
template <class Tag>
HWY_INLINE void add_up_blocks(Tag tag, hn::Vec<Tag> blocks, float* sums) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    hn::StoreU(blocks, tag, sums);
  } else {
    const hn::Half<Tag> half;
    add_up_blocks(half, hn::Add(hn::LowerHalf(half, blocks), hn::UpperHalf(half, blocks)), sums);
  }
}

HWY_INLINE Vector fold(Vector a, Vector b) {
  return hn::Add(hn::InterleaveLower(floats, a, b), hn::InterleaveUpper(floats, a, b));
}

// A transposition that adds as it goes, at half the cost of four sums of lanes.
HWY_INLINE void sum_each_of_four(const Vector* vectors, float* sums) {
  add_up_blocks(floats, fold(fold(vectors[0], vectors[2]), fold(vectors[1], vectors[3])), sums);
}

// Without this, GCC loads a query again for each token, and the loads become the bottleneck.
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& vector) {
#if HWY_ARCH_X86
  asm("" : "+v"(vector.raw));
#endif
}

// The dot products of some of a step's tokens, with as many sums as registers can hold.
template <int Rows, int Tokens, class Reader>
HWY_INLINE void score_tokens(Reader reader, Prefetcher& prefetcher, const float* queries,
                             const float* queries_end, float* dots) {
  Vector sums[Tokens * Rows];
  KVCONTRACT_UNROLL_BY(16)
  for (Vector& sum : sums) sum = hn::Zero(floats);
  do {
    prefetcher.ask_for<Tokens * Reader::stored_chunk_bytes>();
    Vector keys[Tokens][chunk_vectors];
    KVCONTRACT_UNROLL_BY(4)
    for (int token = 0; token < Tokens; ++token) reader.load(token, keys[token]);
    KVCONTRACT_UNROLL_BY(16)
    for (int at = 0; at < chunk_vectors * Rows; ++at) {
      const int vector = at / Rows;
      const int row = at % Rows;
      Vector query = hn::Load(floats, queries + row * chunk_channels + vector * lanes);
      keep_in_register(query);
      KVCONTRACT_UNROLL_BY(4)
      for (int token = 0; token < Tokens; ++token) {
        sums[token * Rows + row] = hn::MulAdd(query, keys[token][vector], sums[token * Rows + row]);
      }
    }
    reader.advance();
  } while ((queries += Rows * chunk_channels) != queries_end);
  KVCONTRACT_UNROLL_BY(2)
  for (int index = 0; index < Tokens * Rows; index += 4) {
    sum_each_of_four(sums + index, dots + index);
  }
}

// scores[token, row] = dot(channels[row], key[token])
template <template <class, int> class Reader, class Codec, int Rows>
void score_keys(const Sweep& arguments) {
  const Sweep sweep = arguments;  // which no store can alias
  constexpr int tokens = Rows == 1 ? 4 : 2;
  for (std::size_t index = 0; index < sweep.steps.size(); ++index) {
    const Step step = sweep.steps[index];
    if (step.bundle >= sweep.bundle_count) continue;
    Bundle asked;
    Prefetcher prefetcher(sweep, index, asked);
    const float* queries = sweep.channels + step.first_row * sweep.length;
    float* scores = sweep.first_scores(step);
    for (int first = 0; first < bundle_tokens; first += tokens) {
      float dots[tokens * Rows];
      score_tokens<Rows, tokens>(Reader<Codec, tokens>(sweep, step, first), prefetcher, queries,
                                 queries + Rows * sweep.length, dots);
      KVCONTRACT_UNROLL_BY(4)
      for (int token = 0; token < tokens; ++token, scores += sweep.member_stride) {
        std::memcpy(scores, dots + token * Rows, Rows * sizeof(float));
      }
    }
  }
}

// channels[row] += sum(scores[token, row] * value[token])
template <template <class, int> class Reader, class Codec, int Rows>
void weigh_values(const Sweep& arguments) {
  const Sweep sweep = arguments;
  constexpr int vectors = Rows * chunk_vectors;
  for (std::size_t index = 0; index < sweep.steps.size(); ++index) {
    const Step step = sweep.steps[index];
    if (step.bundle >= sweep.bundle_count) continue;
    Bundle asked;
    Prefetcher prefetcher(sweep, index, asked);
    Reader<Codec, bundle_tokens> reader(sweep, step, 0);
    float weights[bundle_tokens][Rows];
    const float* scores = sweep.first_scores(step);
    KVCONTRACT_UNROLL_BY(16)
    for (int token = 0; token < bundle_tokens; ++token, scores += sweep.member_stride) {
      std::memcpy(weights[token], scores, sizeof weights[token]);
    }

    float* weighted = sweep.channels + step.first_row * sweep.length;
    const float* const end = weighted + Rows * sweep.length;
    do {
      // Broadcast from here as needed: kept as vectors, they would spill.
      asm("" : "+m"(weights));
      prefetcher.ask_for<bundle_tokens * reader.stored_chunk_bytes>();
      Vector sums[vectors];
      KVCONTRACT_UNROLL_BY(16)
      for (int at = 0; at < vectors; ++at) sums[at] = hn::Load(floats, weighted + at * lanes);
      KVCONTRACT_UNROLL_BY(16)
      for (int token = 0; token < bundle_tokens; ++token) {
        Vector values[chunk_vectors];
        reader.load(token, values);
        KVCONTRACT_UNROLL_BY(16)
        for (int at = 0; at < vectors; ++at) {
          const Vector weight = hn::Set(floats, weights[token][at / chunk_vectors]);
          sums[at] = hn::MulAdd(weight, values[at % chunk_vectors], sums[at]);
        }
      }
      KVCONTRACT_UNROLL_BY(16)
      for (int at = 0; at < vectors; ++at) hn::Store(sums[at], floats, weighted + at * lanes);
      reader.advance();
    } while ((weighted += Rows * chunk_channels) != end);
  }
}

using StepKernel = void (*)(const Sweep&);
struct StepKernels {
  StepKernel score;
  StepKernel weigh;
  Recode recode = nullptr;
  float unit = 1;  // by which their results are too small
};

template <template <class, int> class Reader, class Codec>
StepKernels kernels_for(std::int64_t rows) {
  if (rows == 1) return {score_keys<Reader, Codec, 1>, weigh_values<Reader, Codec, 1>};
  if (rows == 2) return {score_keys<Reader, Codec, 2>, weigh_values<Reader, Codec, 2>};
  return {score_keys<Reader, Codec, 4>, weigh_values<Reader, Codec, 4>};
}

// For 1, 2 or 4 rows.
inline StepKernels kernels_for(Element element, std::int64_t rows) {
  return with_codec(element, [=]<class Codec>(Codec) {
    if constexpr (is_fp8<Codec>) {
      const StepKernels of_f16 = kernels_for<Recoded, F16Codec>(rows);
      return StepKernels{of_f16.score, of_f16.weigh, recode_bundle<Codec>, unit_of<Codec>};
    } else {
      return kernels_for<InPlace, Codec>(rows);
    }
  });
}

}  // namespace kvcontract::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
