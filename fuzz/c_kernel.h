// Lets a libFuzzer target call a kernel of kvcontract/kernel.h. It runs in the target's process and
// on its heap, where the sanitizers see every access.
#pragma once

#include <kvcontract/kernel.h>

#include <string_view>

#include "fuzz/kernel_fuzzer.h"

namespace kvcontract {

struct CKernel {
  const char* name;
  int (*function)(const KvcontractCase*);
  const char* operation;
  // As --set, --with and --without take them, with spaces between.
  std::string_view settings;
  std::string_view with;
  std::string_view without;
};

// The cases are those that `kvcontract fuzz` gives a user's kernel. Throws InputError for a setting
// or a feature that there is not.
FuzzedKernels fuzzed_c_kernel(const CKernel& kernel);

}  // namespace kvcontract
