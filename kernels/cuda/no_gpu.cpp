// Takes the place of gpu.cu in a build without nvcc.
#include "kernels/cuda/device.h"

namespace kvcontract::cuda {

std::shared_ptr<Device> open_gpu() {
  throw DeviceError{{Status::Kind::declined, "this program was built without CUDA"}};
}

}  // namespace kvcontract::cuda
