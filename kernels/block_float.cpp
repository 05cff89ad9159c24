#include "kernels/block_float.h"

#include <algorithm>
#include <cmath>

namespace kvcontract {

BlockFloats to_block_floats(std::span<const float> row) {
  BlockFloats packed;
  while (!row.empty()) {
    const auto run = row.first(std::min<std::size_t>(row.size(), block_float_channels));
    row = row.subspan(run.size());
    float largest = 0;
    for (const float value : run) {
      if (std::isnormal(value)) largest = std::max(largest, std::abs(value));
    }
    const float scale = largest == 0 ? 1 : std::ldexp(1.0F, std::ilogb(largest) - 6);
    packed.scales.push_back(scale);
    for (const float value : run) {
      // Aligning a value to the shared exponent drops its last bits before any rounding.
      const float aligned = std::trunc(value / scale * 0x1p17F) * 0x1p-17F;
      packed.codes.push_back(std::isnan(value) || std::fpclassify(value) == FP_SUBNORMAL
                                 ? 0
                                 : std::clamp(std::rint(aligned), -127.0F, 127.0F));
    }
  }
  return packed;
}

}  // namespace kvcontract
