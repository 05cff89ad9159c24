// One valid call, with its arguments copied to a device. Any function may throw DeviceError.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/cuda/device.h"

namespace kvcontract::cuda {

class Job {
 public:
  Job(Device& device, const Attention& call);
  Job(Device& device, const Append& call);

  // Starts the kernels, and returns at once. A benchmark may do so many times.
  void launch() const;
  // Waits for them, and copies back each buffer that the call writes to, whole.
  void finish() const;

  std::span<const Launch> launches() const { return launches_; }

 private:
  struct Result {
    void* host;
    const void* device;
    std::size_t bytes;
  };

  template <class Call>
  Call copy_to_device(Call call);
  template <class Item>
  Item* allocate(std::size_t count);
  template <class Item>
  std::span<const Item> copy_to_device(const std::vector<Item>& items);
  template <class Arguments>
  void add_attention(const Attention& on_host, const Attention& on_device);
  template <class Arguments>
  void add_launch(const Arguments& kernel, std::int64_t blocks);

  Device& device_;
  std::vector<DeviceMemory> memory_;
  std::vector<Launch> launches_;
  std::vector<Result> results_;
};

}  // namespace kvcontract::cuda
