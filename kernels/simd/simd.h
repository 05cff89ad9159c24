#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/implementation.h"

namespace kvcontract {

// No number is negative, and only `threads` may be 0.
struct SimdOptions {
  std::string target;  // one of simd_targets(), or empty for the best
  int threads = 0;     // at most; 0 for one on each core
  // A thread is started only for this many multiply-adds, which repay the cost of starting it.
  std::int64_t work_per_thread = 1 << 22;
  // A sequence with few queries is cut into parts of this many tokens, for threads to share.
  std::int64_t tokens_per_part = 4096;
};

// The instruction sets that were compiled and that this CPU runs, the best first.
std::vector<std::string> simd_targets();

// Attention in float32 vectors. The number of threads does not change a bit of the result.
Implementation simd_implementation(const SimdOptions& options = {});

}  // namespace kvcontract
