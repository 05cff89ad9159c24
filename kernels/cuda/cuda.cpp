#include "kernels/cuda/cuda.h"

#include "kernels/block_float.h"
#include "kernels/cuda/job.h"

namespace kvcontract {
namespace cuda {
namespace {

template <class Call>
Kernel<Call> kernel_on(const std::shared_ptr<Device>& device) {
  return validated<Call>([device](const Call& call) -> Status {
    if (Status status = decline_block_floats(call.cache.element); !status.ok()) return status;
    try {
      const Job job(*device, call);
      job.launch();
      job.finish();
      return {};
    } catch (const DeviceError& error) {
      return error.status;
    }
  });
}

}  // namespace

Implementation implementation_on(const std::shared_ptr<Device>& device) {
  return {
      .name = "cuda", .attend = kernel_on<Attention>(device), .append = kernel_on<Append>(device)};
}

}  // namespace cuda

Implementation cuda_implementation() {
  try {
    return cuda::implementation_on(cuda::open_gpu());
  } catch (const cuda::DeviceError& error) {
    return {.name = "cuda", .unavailable = error.status.message};
  }
}

}  // namespace kvcontract
