// What runs the kernels: a GPU, or the emulator. All the host code above this is the same for both.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "kernels/cuda/launches.h"
#include "kernels/status.h"

namespace kvcontract::cuda {

// What any function of a device may throw.
struct DeviceError {
  Status status;
};

using DeviceMemory = std::shared_ptr<std::byte>;

class Device {
 public:
  struct Description {
    std::string name;
    int multiprocessors = 1;
    double peak_bytes_per_second = 0;
    bool works_in_host_memory = false;  // so that no argument needs a copy
  };

  virtual ~Device() = default;
  virtual Description describe() const = 0;

  // Uninitialised, and aligned for a packet.
  virtual DeviceMemory allocate(std::size_t bytes) = 0;
  // Copies and launches take effect in order. Either side of a copy may be host memory.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void launch(const Launch& launch) = 0;
  virtual void wait() = 0;
};

// The process's current GPU. Throws, with the reason, if there is none that the kernels run on.
std::shared_ptr<Device> open_gpu();

}  // namespace kvcontract::cuda
