#include "fuzz/kernel_fuzzer.h"
#include "properties/cases/block_managers.h"

namespace kvcontract {

FuzzedKernels fuzzed_kernels() {
  FuzzedKernels kernels{.space = space_with_every_feature()};
  for (const std::string_view name : implementation_names()) {
    Implementation each = with_block_managers(*find_implementation(name));
    if (each.unavailable.empty()) kernels.implementations.push_back(std::move(each));
  }
  return kernels;
}

}  // namespace kvcontract
