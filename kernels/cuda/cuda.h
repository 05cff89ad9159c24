#pragma once

#include <memory>

#include "kernels/implementation.h"

namespace kvcontract {

// Attention and append on the current GPU. Each call copies its buffers there and back.
Implementation cuda_implementation();

namespace cuda {

class Device;
Implementation implementation_on(const std::shared_ptr<Device>& device);

}  // namespace cuda
}  // namespace kvcontract
