// From stored elements to vectors of float32.
#if defined(KVCONTRACT_SIMD_VECTORS) == defined(HWY_TARGET_TOGGLE)
#ifdef KVCONTRACT_SIMD_VECTORS
#undef KVCONTRACT_SIMD_VECTORS
#else
#define KVCONTRACT_SIMD_VECTORS
#endif

#include <hwy/highway.h>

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

#if HWY_TARGET == HWY_SCALAR

template <class Codec>
HWY_INLINE Vector load(const typename Codec::Bits* from) {
  return hn::Set(floats, Codec::decode(*from));
}

#else

constexpr hn::Rebind<std::int16_t, Floats> shorts;

HWY_INLINE Vector from_f16(hn::Vec<decltype(shorts)> bits) {
  return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
}

// One vector's worth of adjacent elements.
template <class Codec>
HWY_INLINE Vector load(const typename Codec::Bits* from) {
  const auto stored = hn::LoadU(hn::Rebind<typename Codec::Bits, Floats>(), from);
  const hn::RebindToSigned<Floats> ints;
  if constexpr (std::is_same_v<Codec, F32Codec>) {
    return stored;
  } else if constexpr (std::is_same_v<Codec, F16Codec>) {
    return from_f16(hn::BitCast(shorts, stored));
  } else if constexpr (std::is_same_v<Codec, Bf16Codec>) {
    return hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(ints, stored)));
  } else if constexpr (std::is_same_v<Codec, I8Codec>) {
    return hn::ConvertTo(floats, hn::PromoteTo(ints, stored));
  } else if constexpr (std::is_same_v<Codec, F8e5m2Codec>) {
    return from_f16(hn::ShiftLeft<8>(hn::PromoteTo(shorts, stored)));
  } else {
    // With a zero in front of its exponent, an e4m3 is an f16 that is too small by a power of two.
    constexpr bool fnuz = std::is_same_v<Codec, F8e4m3fnuzCodec>;
    const auto code = hn::PromoteTo(shorts, hn::BitCast(hn::Rebind<std::int8_t, Floats>(), stored));
    const auto bits = hn::AndNot(hn::Set(shorts, 0x4000), hn::ShiftLeft<7>(code));
    const auto is_nan = fnuz ? hn::Eq(code, hn::Set(shorts, -0x80))
                             : hn::Eq(hn::Or(code, hn::Set(shorts, -0x80)), hn::Set(shorts, -1));
    return hn::Mul(from_f16(hn::Or(bits, hn::VecFromMask(shorts, is_nan))),
                   hn::Set(floats, fnuz ? 128 : 256));
  }
}

#endif

// Reads `length` adjacent elements and no more, and writes whole vectors that end in zeros.
template <class Codec>
void widen_row(const std::byte* row, std::int64_t length, float scale, float* to) {
  const auto* from = reinterpret_cast<const typename Codec::Bits*>(row);
  const Vector factor = hn::Set(floats, scale);
  std::int64_t channel = 0;
  for (; channel + lanes <= length; channel += lanes) {
    hn::Store(hn::Mul(load<Codec>(from + channel), factor), floats, to + channel);
  }
  if (lanes == 1 || channel >= length) return;
  typename Codec::Bits rest[lanes] = {};
  std::memcpy(rest, from + channel, (length - channel) * sizeof(*from));
  hn::Store(hn::Mul(load<Codec>(rest), factor), floats, to + channel);
}

using WidenRow = decltype(&widen_row<F32Codec>);

inline WidenRow widener_of(Element element) {
  return with_codec(element, [](auto codec) -> WidenRow { return widen_row<decltype(codec)>; });
}

inline void widen_query(const Attention& call, QueryRow row, float* to) {
  const Activations& query = call.query;
  widener_of(query.element)(static_cast<const std::byte*>(query.data) +
                                query.row(row.index, row.query_head) * bytes_of(query.element),
                            call.cache.key.length, 1, to);
}

// Copies one KV head's keys or values out of any layout, as float32 with their scales applied.
class Staging {
 public:
  Staging(const Cache& cache, const CachePart& part)
      : part_(part),
        stored_(cache, part),
        widen_(widener_of(cache.element)),
        rows_(most_tile_tokens, part.length) {}

  // [tile.tokens, length]. Meanwhile it asks for the memory of the next call.
  Matrix& read(const Tile& tile, std::int64_t kv_head, const Tile& next,
               std::int64_t next_kv_head) {
    for (std::int64_t token = 0; token < tile.tokens; ++token) {
      if (token < next.tokens) stored_.prefetch(next.row(token, next_kv_head));
      const CacheRow row = tile.row(token, kv_head);
      widen_(stored_.channels(row), part_.length, part_.scales.of(row), rows_[token]);
    }
    return rows_;
  }

 private:
  const CachePart& part_;
  StoredRows stored_;
  WidenRow widen_;
  Matrix rows_;
};

}  // namespace kvcontract::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
