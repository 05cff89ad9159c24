// Runs the device code on the host, for tests. It needs no CUDA Toolkit.
//
// Each thread of a block is a fiber. The schedule is the least forgiving that CUDA allows: a lane
// runs alone until it must meet its warp, and a warp until it must meet its block, in a changing
// order. Fresh memory is full of NaN, and a copy lands as late as it may. Threads that fail to
// meet, and misaligned packets, fail the launch.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "kernels/cuda/device.h"

namespace kvcontract::cuda {

struct EmulatorOptions {
  int multiprocessors = 4;
  bool works_in_host_memory = false;
  // One of sites(): that barrier or wait does nothing, or that shuffle reads the wrong lane.
  std::string planted_fault;
};

class Emulator final : public Device {
 public:
  explicit Emulator(EmulatorOptions options = {});
  ~Emulator() override;

  Description describe() const override;
  DeviceMemory allocate(std::size_t bytes) override;
  void copy(void* to, const void* from, std::size_t bytes) override;
  void launch(const Launch& launch) override;
  void wait() override {}

  // Runs `thread` as each thread of each block.
  void run_grid(std::int64_t blocks, const std::function<void()>& thread);

  // Each barrier, wait and shuffle that has run so far: "barrier at attend_any_cache.h:25".
  std::set<std::string> sites() const;

  class Scheduler;

 private:
  EmulatorOptions options_;
  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace kvcontract::cuda
