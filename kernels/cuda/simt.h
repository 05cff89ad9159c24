// All that the device code asks of a GPU. Under nvcc each function is an instruction or two; under
// any other compiler it is a call into emulator.cpp. No other device code differs between the two.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/element.h"

namespace kvcontract::cuda {

inline constexpr int warp_lanes = 32;
inline constexpr int block_warps = 4;
inline constexpr int block_threads = block_warps * warp_lanes;

// Two 16-bit elements, the first in the low half.
using Pair = std::uint32_t;

// The widest load or store of one thread. Its address must be a multiple of its size.
template <class Word>
struct alignas(16) Packet {
  Word words[4];
};

// One lane's share of the matrices of `mma.m16n8k16`. With g = lane / 4 and t = lane % 4:
struct Left {     // 16 x 16
  Pair pairs[4];  // pairs[i] is at row g + 8 * (i % 2), columns 2t + 8 * (i / 2) and the next
};
struct Right {    // 16 x 8
  Pair pairs[2];  // pairs[i] is at column g, rows 2t + 8 * i and the next
};
struct Sums {      // 16 x 8
  float at[2][2];  // at[i][j] is at row g + 8 * i, column 2t + j
};

#ifdef __CUDACC__

#define KVCONTRACT_DEVICE __device__ __forceinline__
#define KVCONTRACT_UNROLL _Pragma("unroll")

KVCONTRACT_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
KVCONTRACT_DEVICE std::int64_t block_index() { return blockIdx.x; }

template <class Shared>
KVCONTRACT_DEVICE Shared& shared_memory() {
  __shared__ Shared memory;
  return memory;
}

KVCONTRACT_DEVICE void barrier() { __syncthreads(); }
KVCONTRACT_DEVICE void warp_barrier() { __syncwarp(); }

template <class Value>
KVCONTRACT_DEVICE Value shuffle(Value value, int from_lane) {
  return __shfl_sync(~0U, value, from_lane);
}

// Starts a copy from global to shared memory, which passes by the registers and the L1 cache.
KVCONTRACT_DEVICE void start_copy(Packet<Pair>* to, const void* from) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;"
               :
               : "r"(static_cast<unsigned>(__cvta_generic_to_shared(to))),
                 "l"(__cvta_generic_to_global(from))
               : "memory");
}

KVCONTRACT_DEVICE void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the newest `Pending`.
template <int Pending>
KVCONTRACT_DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
}

KVCONTRACT_DEVICE void store_packet(float* address, Packet<float> packet) {
  *reinterpret_cast<Packet<float>*>(address) = packet;
}

KVCONTRACT_DEVICE Pair round_pair(Element element, float first, float second) {
  Pair pair;
  if (element == Element::f16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

// sums += left * right, by the whole warp. The element is f16 or bf16.
KVCONTRACT_DEVICE void multiply_add(Element element, Left left, Right right, Sums& sums) {
#define KVCONTRACT_MMA(type)                                                                     \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                            \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
               : "+f"(sums.at[0][0]), "+f"(sums.at[0][1]), "+f"(sums.at[1][0]),                  \
                 "+f"(sums.at[1][1])                                                             \
               : "r"(left.pairs[0]), "r"(left.pairs[1]), "r"(left.pairs[2]), "r"(left.pairs[3]), \
                 "r"(right.pairs[0]), "r"(right.pairs[1]))
  if (element == Element::f16) {
    KVCONTRACT_MMA("f16");
  } else {
    KVCONTRACT_MMA("bf16");
  }
#undef KVCONTRACT_MMA
}

#else

#define KVCONTRACT_DEVICE inline
#define KVCONTRACT_UNROLL

// Where threads meet in the source. clang 14 has no std::source_location.
struct Site {
  const char* file;
  int line;

  static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

int thread_index();
std::int64_t block_index();

void* shared_bytes(std::size_t count);
template <class Shared>
Shared& shared_memory() {
  return *static_cast<Shared*>(shared_bytes(sizeof(Shared)));
}

void barrier(Site site = Site::here());
void warp_barrier(Site site = Site::here());
float shuffle(float value, int from_lane, Site site = Site::here());
std::int64_t shuffle(std::int64_t value, int from_lane, Site site = Site::here());

void start_copy(Packet<Pair>* to, const void* from);
void end_copy_group();
void await_copies(int pending, Site site);
template <int Pending>
void await_copies(Site site = Site::here()) {
  await_copies(Pending, site);
}

void store_packet(float* address, Packet<float> packet);
Pair round_pair(Element element, float first, float second);
void multiply_add(Element element, Left left, Right right, Sums& sums, Site site = Site::here());

#endif

KVCONTRACT_DEVICE int lane_index() { return thread_index() % warp_lanes; }
KVCONTRACT_DEVICE int warp_index() { return thread_index() / warp_lanes; }
KVCONTRACT_DEVICE std::int64_t warp_in_grid() { return block_index() * block_warps + warp_index(); }

// Over each run of `Lanes` lanes, all of which get the result.
template <int Lanes>
KVCONTRACT_DEVICE float largest_among(float value) {
  KVCONTRACT_UNROLL
  for (int distance = 1; distance < Lanes; distance *= 2) {
    value = fmaxf(value, shuffle(value, lane_index() ^ distance));
  }
  return value;
}

template <int Lanes>
KVCONTRACT_DEVICE float sum_among(float value) {
  KVCONTRACT_UNROLL
  for (int distance = 1; distance < Lanes; distance *= 2) {
    value += shuffle(value, lane_index() ^ distance);
  }
  return value;
}

}  // namespace kvcontract::cuda
