// From stored elements to vectors of float32.
#if defined(KVCONTRACT_SIMD_VECTORS) == defined(HWY_TARGET_TOGGLE)
#ifdef KVCONTRACT_SIMD_VECTORS
#undef KVCONTRACT_SIMD_VECTORS
#else
#define KVCONTRACT_SIMD_VECTORS
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "kernels/simd/task.h"
#include "kernels/simd/tile.h"

// Unrolled, an array of vectors lives in registers. Under sanitizers it only compiles slowly.
#if HWY_IS_ASAN
#define KVCONTRACT_UNROLL_BY(count)
#else
#define KVCONTRACT_UNROLL_BY(count) HWY_UNROLL(count)
#endif

HWY_BEFORE_NAMESPACE();
namespace kvcontract::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats floats;
constexpr std::int64_t lanes = hn::MaxLanes(floats);

constexpr int chunk_vectors = chunk_channels / lanes;
constexpr std::int64_t half_chunk_channels = chunk_channels / 2;

template <class Codec>
constexpr bool is_fp8 = std::is_same_v<typename Codec::Bits, std::uint8_t>;

// What load_chunk() gives, times this, is what the elements mean. Callers fold it into a scale.
template <class Codec>
constexpr float unit_of = lanes == 1                               ? 1
                          : std::is_same_v<Codec, F8e4m3fnCodec>   ? 256
                          : std::is_same_v<Codec, F8e4m3fnuzCodec> ? 128
                                                                   : 1;

#if HWY_TARGET == HWY_SCALAR

template <class Codec>
HWY_INLINE void load_chunk(const std::byte* from, const std::byte*, Vector* to) {
  const auto* stored = reinterpret_cast<const typename Codec::Bits*>(from);
  for (int index = 0; index < chunk_vectors; ++index)
    to[index] = hn::Set(floats, Codec::decode(stored[index]));
}

#else

template <class Halves>
HWY_INLINE Vector from_f16(Halves bits) {
  return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
}

// Writes chunks of fp8 as f16: their first halves to one place, and their second halves to another.
// With a zero in front of its exponent, an e4m3 is an f16 that is too small by its unit, and with a
// one there its NaN is a NaN.
template <class Codec, class Codes>
HWY_INLINE void recode_chunks(Codes codes, std::int16_t* first_halves,
                              std::int16_t* second_halves) {
  const hn::DFromV<Codes> bytes;
  const hn::Repartition<std::int16_t, decltype(bytes)> shorts;
  constexpr bool is_e5m2 = std::is_same_v<Codec, F8e5m2Codec>;
  // The two bytes of each result, before a shift. An e5m2 is the high byte of an f16 already.
  auto low = hn::Zero(bytes);
  auto high = codes;
  if constexpr (!is_e5m2) {
    const auto magnitude = hn::And(codes, hn::Set(bytes, 0x7F));
    const auto is_nan = std::is_same_v<Codec, F8e4m3fnCodec>
                            ? hn::Eq(magnitude, hn::Set(bytes, 0x7F))
                            : hn::Eq(codes, hn::Set(bytes, -0x80));
    low = hn::Or(magnitude, hn::VecFromMask(bytes, is_nan));
    high = hn::BroadcastSignBit(codes);
  }
  constexpr int shift = is_e5m2 ? 0 : 7;
  const auto first = hn::BitCast(shorts, hn::InterleaveLower(bytes, low, high));
  const auto second = hn::BitCast(shorts, hn::InterleaveUpper(bytes, low, high));
  hn::Store(hn::ShiftLeft<shift>(first), shorts, first_halves);
  hn::Store(hn::ShiftLeft<shift>(second), shorts, second_halves);
}

template <std::size_t Chunks>
HWY_INLINE auto load_fp8(const std::byte* from) {
  const hn::FixedTag<std::int8_t, Chunks * chunk_channels> bytes;
  return hn::LoadU(bytes, reinterpret_cast<const std::int8_t*>(from));
}

// One vector of a chunk, as it is stored.
template <class Bits>
HWY_INLINE auto stored_vector(const std::byte* from, const std::byte* second_half, int index) {
  const hn::Rebind<Bits, Floats> tag;
  const auto* low = reinterpret_cast<const Bits*>(from);
  const auto* high = reinterpret_cast<const Bits*>(second_half);
  if constexpr (sizeof(Bits) == 1) {
    return hn::LoadU(tag, low + index * lanes);
  } else if constexpr (chunk_vectors == 1) {
    const hn::Half<decltype(tag)> half;
    return hn::Combine(tag, hn::LoadU(half, high), hn::LoadU(half, low));
  } else {
    constexpr int half_vectors = std::max(chunk_vectors / 2, 1);
    return hn::LoadU(tag, (index < half_vectors ? low : high) + index % half_vectors * lanes);
  }
}

// The halves of a chunk may lie apart, unless its elements have 8 bits.
template <class Codec>
HWY_INLINE void load_chunk(const std::byte* from, const std::byte* second_half, Vector* to) {
  using Bits = typename Codec::Bits;
  if constexpr (is_fp8<Codec>) {
    HWY_ALIGN std::int16_t halves[chunk_channels];
    recode_chunks<Codec>(load_fp8<1>(from), halves, halves + half_chunk_channels);
    const auto* bytes = reinterpret_cast<const std::byte*>(halves);
    load_chunk<F16Codec>(bytes, bytes + sizeof halves / 2, to);
  } else {
    const hn::RebindToSigned<Floats> ints;
    KVCONTRACT_UNROLL_BY(4)
    for (int index = 0; index < chunk_vectors; ++index) {
      const auto stored = stored_vector<Bits>(from, second_half, index);
      if constexpr (std::is_same_v<Codec, F32Codec>) {
        to[index] = stored;
      } else if constexpr (std::is_same_v<Codec, F16Codec>) {
        to[index] = from_f16(stored);
      } else if constexpr (std::is_same_v<Codec, Bf16Codec>) {
        to[index] = hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(ints, stored)));
      } else {
        to[index] = hn::ConvertTo(floats, hn::PromoteTo(ints, stored));
      }
    }
  }
}

#endif

template <class Codec>
HWY_INLINE void load_chunk(const std::byte* from, Vector* to) {
  load_chunk<Codec>(from, from + chunk_channels / 2 * sizeof(typename Codec::Bits), to);
}

template <class Codec>
HWY_INLINE void widen_chunk(const std::byte* from, Vector scale, float* to) {
  Vector chunk[chunk_vectors];
  load_chunk<Codec>(from, chunk);
  KVCONTRACT_UNROLL_BY(4)
  for (int index = 0; index < chunk_vectors; ++index) {
    const Vector element = hn::Mul(chunk[index], hn::Set(floats, unit_of<Codec>));
    hn::Store(hn::Mul(element, scale), floats, to + index * lanes);
  }
}

// Reads `length` adjacent elements and no more, and writes whole chunks that end in zeros.
template <class Codec>
void widen_row(const std::byte* row, std::int64_t length, float scale, float* to) {
  constexpr std::int64_t element_bytes = sizeof(typename Codec::Bits);
  std::int64_t channel = 0;
  for (; channel + chunk_channels <= length; channel += chunk_channels) {
    widen_chunk<Codec>(row + channel * element_bytes, hn::Set(floats, scale), to + channel);
  }
  if (channel >= length) return;
  typename Codec::Bits rest[chunk_channels] = {};
  std::memcpy(rest, row + channel * element_bytes, (length - channel) * element_bytes);
  widen_chunk<Codec>(reinterpret_cast<const std::byte*>(rest), hn::Set(floats, scale),
                     to + channel);
}

using WidenRow = decltype(&widen_row<F32Codec>);

inline WidenRow widener_of(Element element) {
  return with_codec(element, [](auto codec) -> WidenRow { return widen_row<decltype(codec)>; });
}

inline void widen_query(const Attention& call, QueryRow row, float scale, float* to) {
  const Activations& query = call.query;
  widener_of(query.element)(static_cast<const std::byte*>(query.data) +
                                query.row(row.index, row.query_head) * bytes_of(query.element),
                            call.cache.key.length, scale, to);
}

}  // namespace kvcontract::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
