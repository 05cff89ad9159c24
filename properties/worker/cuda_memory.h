// Copies of a call's memory on CUDA device 0. The driver is loaded when needed, and never linked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "worker/shared_memory.h"

namespace kvcontract {

// For a worker, which has the shared file's descriptor. `file` is where it maps that file.
// Every error of the driver is a std::runtime_error.
class CudaMemory {
 public:
  CudaMemory();

  // False if the device has no room.
  bool upload(const std::byte* file, const std::vector<Region>& regions);
  void* address_of(std::int64_t byte_offset) const;
  // Waits for the device first, and frees the copies afterwards.
  void download(std::byte* file);

 private:
  struct Copy {
    Region region;
    std::byte* device;
    std::vector<Region> stretches;  // that are copied
  };

  template <class... Arguments>
  int try_driver(const char* function, Arguments... arguments) const;
  template <class... Arguments>
  void driver(const char* function, Arguments... arguments) const;
  void check(int result, const char* function) const;
  void free_copies();

  void* library_;
  std::vector<Copy> copies_;
};

}  // namespace kvcontract
