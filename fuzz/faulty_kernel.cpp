// A kernel that is wrong at page sizes that no drawn case has, so only mutation finds it.
#include "fuzz/kernel_fuzzer.h"
#include "kernels/reference.h"

namespace kvcontract {

FuzzedKernels fuzzed_kernels() {
  const auto attend = [](Attention call) {
    if (call.cache.block_size > 8 && call.cache.block_size % 2 == 1) call.scale = -call.scale;
    return reference_implementation().attend(call);
  };
  FuzzedKernels kernels{.implementations = {{.name = "faulty", .attend = attend}}};
  kernels.space.usual_work = 0x1p13;
  kernels.space.fix("attention_head_count", {2}).fix("key_length", {4}).fix("value_length", {4});
  return kernels;
}

}  // namespace kvcontract
