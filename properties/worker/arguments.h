// A call, as the named numbers and tensors that a user's kernel gets in any language.
#pragma once

#include <kvcontract/kernel.h>

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/operations.h"
#include "kernels/status.h"
#include "worker/shared_memory.h"

namespace kvcontract {

using TensorMember = const DLTensor* KvcontractCase::*;

// Plain data, so that its bytes can be sent.
struct SharedTensor {
  static constexpr std::size_t most_axes = 8;

  TensorMember member = nullptr;  // the tensors of an array follow each other
  DLDataType dtype{};
  int rank = 0;
  const void* data = nullptr;  // in our own process
  std::array<std::int64_t, most_axes> shape{};
  std::array<std::int64_t, most_axes> strides{};  // in elements
  std::int64_t byte_offset = 0;                   // in the shared file, once the call is to be sent
};

struct CallArguments {
  KvcontractCase numbers{};  // its pointers are null
  std::vector<SharedTensor> tensors;
  double work = 1;       // about its multiply-adds
  std::string obstacle;  // why tensors cannot show this call; empty if they can
};

// A cache whose buffers the kernel sees whole.
struct PresentedCache {
  CacheLayout layout;
  std::vector<void*> buffers;
};

using PresentedCaches = std::vector<PresentedCache>;

struct CallMemory {
  SharedMemory shared;
  PresentedCaches caches;
};

CallArguments arguments_of(const Attention& call, const PresentedCaches& caches);
CallArguments arguments_of(const Append& call, const PresentedCaches& caches);
CallArguments arguments_of(const CopyBlocks& call, const PresentedCaches& caches);
CallArguments arguments_of(const Roll& call, const PresentedCaches& caches);
CallArguments arguments_of(const Resize& call, const PresentedCaches& caches);
CallArguments arguments_of(const Merge& call, const PresentedCaches& caches);

// Points `call` at the tensors, as a native kernel takes them. It borrows from them and from the
// result, which must both outlive it.
[[nodiscard]] std::vector<DLTensor> attach_tensors(
    KvcontractCase& call, std::vector<SharedTensor>& tensors, DLDeviceType device,
    const std::function<void*(const SharedTensor&)>& address_of);

// What a native kernel means by its result, and by the message that it wrote.
Status status_of_result(int result, std::string_view message);

// The message for kvcontract_worker/case.py.
std::string json_message(const CallArguments& arguments, const SharedMemory& memory);

}  // namespace kvcontract
