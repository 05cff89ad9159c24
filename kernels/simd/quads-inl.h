// The inner loops of decode. They take a quad of four tokens at a time, and load each vector of K
// or V once for up to four query rows.
#if defined(KVCONTRACT_SIMD_QUADS) == defined(HWY_TARGET_TOGGLE)
#ifdef KVCONTRACT_SIMD_QUADS
#undef KVCONTRACT_SIMD_QUADS
#else
#define KVCONTRACT_SIMD_QUADS
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvcontract::simd::HWY_NAMESPACE {

constexpr std::int64_t quad_tokens = 4;
// Queries and weighted values are kept as [length / chunk_channels, rows, chunk_channels].
constexpr std::int64_t chunk_channels = 16;
constexpr int chunk_vectors = chunk_channels / lanes;

// Where each of a quad's tokens starts.
using Quad = std::array<const std::byte*, quad_tokens>;

// One KV head of one quad, for up to four query rows.
struct Step {
  std::int32_t quad;
  std::int32_t first_row;
  std::int64_t shift;  // in bytes, from a token's start to this head
};

// One pass over a tile's keys or values. Quad q holds the tokens q + i * quad_count.
struct Sweep {
  std::span<const Step> steps;  // those of quads past `quad_count` are skipped
  const Step* ahead;            // for each step, the one whose memory it asks for
  const Quad* quads;
  std::int64_t quad_count;
  std::int64_t length;  // a whole number of chunks
  float* channels;      // the queries, or the weighted values
  float* scores;        // [tokens, width]: the dot products, or the weights
  std::int64_t width;

  float* scores_of(Step step, std::int64_t member) const {
    return scores + (step.quad * width + step.first_row) + member * (quad_count * width);
  }
};

// The rows of a step, and those to ask for meanwhile. The requests go between the multiply-adds,
// since in a burst they overlap with the arithmetic far less.
template <class Codec>
struct StepRows {
  using Bits = typename Codec::Bits;
  const Bits* now[quad_tokens];
  const Bits* later[quad_tokens];

  HWY_INLINE StepRows(const Sweep& sweep, std::size_t index) {
    const Step step = sweep.steps[index];
    const Step ahead = sweep.ahead[index];
    KVCONTRACT_UNROLL_BY(4)
    for (int member = 0; member < quad_tokens; ++member) {
      now[member] = reinterpret_cast<const Bits*>(sweep.quads[step.quad][member] + step.shift);
      later[member] = reinterpret_cast<const Bits*>(sweep.quads[ahead.quad][member] + ahead.shift);
    }
  }
};

#if HWY_TARGET == HWY_SCALAR

HWY_INLINE void sum_each_of_four(const Vector* vectors, float* sums) {
  for (int index = 0; index < 4; ++index) sums[index] = hn::GetLane(vectors[index]);
}

#else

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

#endif

// Without this, GCC loads a query again for each token, and the loads become the bottleneck.
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& vector) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR
  asm("" : "+v"(vector.raw));
#endif
}

// The dot products of some of a quad's tokens, with as many sums as registers can hold.
template <class Codec, int Rows, int Tokens>
HWY_INLINE void score_tokens(const Sweep& sweep, Step step, const StepRows<Codec>& keys,
                             int first) {
  Vector sums[Tokens * Rows];
  KVCONTRACT_UNROLL_BY(8)
  for (Vector& sum : sums) sum = hn::Zero(floats);
  const float* chunk = sweep.channels + step.first_row * sweep.length;
  for (std::int64_t channel = 0; channel < sweep.length; channel += chunk_channels) {
    KVCONTRACT_UNROLL_BY(2)
    for (std::int64_t within = 0; within < chunk_channels; within += lanes) {
      Vector queries[Rows];
      KVCONTRACT_UNROLL_BY(4)
      for (int row = 0; row < Rows; ++row) {
        queries[row] = hn::Load(floats, chunk + row * chunk_channels + within);
        keep_in_register(queries[row]);
      }
      KVCONTRACT_UNROLL_BY(4)
      for (int token = 0; token < Tokens; ++token) {
        if (within == 0) __builtin_prefetch(keys.later[first + token] + channel);
        const Vector key = load<Codec>(keys.now[first + token] + channel + within);
        KVCONTRACT_UNROLL_BY(4)
        for (int row = 0; row < Rows; ++row) {
          sums[token * Rows + row] = hn::MulAdd(queries[row], key, sums[token * Rows + row]);
        }
      }
    }
    chunk += Rows * chunk_channels;
  }
  float dots[Tokens * Rows];
  KVCONTRACT_UNROLL_BY(2)
  for (int index = 0; index < Tokens * Rows; index += 4) {
    sum_each_of_four(sums + index, dots + index);
  }
  KVCONTRACT_UNROLL_BY(4)
  for (std::int64_t token = 0; token < Tokens; ++token) {
    std::memcpy(sweep.scores_of(step, first + token), dots + token * Rows, Rows * sizeof(float));
  }
}

// scores[token, row] = dot(channels[row], key[token])
template <class Codec, int Rows>
void score_keys(const Sweep& arguments) {
  const Sweep sweep = arguments;  // which no store can alias
  constexpr int tokens = Rows == 4 ? 2 : 4;
  for (std::size_t index = 0; index < sweep.steps.size(); ++index) {
    const Step step = sweep.steps[index];
    if (step.quad >= sweep.quad_count) continue;
    const StepRows<Codec> keys(sweep, index);
    KVCONTRACT_UNROLL_BY(2)
    for (int first = 0; first < quad_tokens; first += tokens) {
      score_tokens<Codec, Rows, tokens>(sweep, step, keys, first);
    }
  }
}

// channels[row] += sum(scores[token, row] * value[token])
template <class Codec, int Rows>
void weigh_values(const Sweep& arguments) {
  const Sweep sweep = arguments;
  constexpr int vectors = std::min(chunk_vectors, 2);
  for (std::size_t index = 0; index < sweep.steps.size(); ++index) {
    const Step step = sweep.steps[index];
    if (step.quad >= sweep.quad_count) continue;
    const StepRows<Codec> values(sweep, index);
    float weights[quad_tokens][Rows];
    KVCONTRACT_UNROLL_BY(4)
    for (int token = 0; token < quad_tokens; ++token) {
      std::memcpy(weights[token], sweep.scores_of(step, token), sizeof weights[token]);
    }
    // Broadcast from here as needed: sixteen of them, kept as vectors, would spill.
    asm("" : "+m"(weights));

    float* chunk = sweep.channels + step.first_row * sweep.length;
    for (std::int64_t channel = 0; channel < sweep.length; channel += chunk_channels) {
      for (std::int64_t within = 0; within < chunk_channels; within += vectors * lanes) {
        const auto offset = [&](int at) {
          return at / vectors * chunk_channels + within + at % vectors * lanes;
        };
        Vector sums[Rows * vectors];
        KVCONTRACT_UNROLL_BY(8)
        for (int at = 0; at < Rows * vectors; ++at) sums[at] = hn::Load(floats, chunk + offset(at));
        KVCONTRACT_UNROLL_BY(4)
        for (int token = 0; token < quad_tokens; ++token) {
          if (within == 0) __builtin_prefetch(values.later[token] + channel);
          KVCONTRACT_UNROLL_BY(8)
          for (int at = 0; at < Rows * vectors; ++at) {
            const Vector value = load<Codec>(values.now[token] + channel + offset(at % vectors));
            sums[at] = hn::MulAdd(hn::Set(floats, weights[token][at / vectors]), value, sums[at]);
          }
        }
        KVCONTRACT_UNROLL_BY(8)
        for (int at = 0; at < Rows * vectors; ++at) hn::Store(sums[at], floats, chunk + offset(at));
      }
      chunk += Rows * chunk_channels;
    }
  }
}

using QuadKernel = void (*)(const Sweep&);
struct QuadKernels {
  QuadKernel score;
  QuadKernel weigh;
};

template <class Codec>
QuadKernels kernels_for(std::int64_t rows) {
  if (rows == 1) return {score_keys<Codec, 1>, weigh_values<Codec, 1>};
  if (rows == 2) return {score_keys<Codec, 2>, weigh_values<Codec, 2>};
  return {score_keys<Codec, 4>, weigh_values<Codec, 4>};
}

// Without vectors, more kernels would cost compile time and gain nothing.
inline bool has_kernels(Element element) {
  return element == Element::f32 || (lanes > 1 && !is_quantised(element));
}

// For 1, 2 or 4 rows.
inline QuadKernels kernels_for([[maybe_unused]] Element element, std::int64_t rows) {
#if HWY_TARGET != HWY_SCALAR
  if (element == Element::f16) return kernels_for<F16Codec>(rows);
  if (element == Element::bf16) return kernels_for<Bf16Codec>(rows);
#endif
  return kernels_for<F32Codec>(rows);
}

}  // namespace kvcontract::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
