// The only file that nvcc compiles, and the only one that calls the CUDA runtime.
#include <cuda_runtime.h>

#include "kernels/cuda/append_rows.h"
#include "kernels/cuda/attend_any_cache.h"
#include "kernels/cuda/attend_tensor_cores.h"
#include "kernels/cuda/combine_splits.h"
#include "kernels/cuda/device.h"

namespace kvcontract::cuda {
namespace {

template <class Arguments>
__global__ void __launch_bounds__(block_threads, Arguments::resident_blocks)
    entry(const __grid_constant__ Arguments kernel) {
  run(kernel);
}

[[noreturn]] void decline(std::string reason) {
  throw DeviceError{{Status::Kind::declined, std::move(reason)}};
}

void check(cudaError_t result, const std::string& action) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  const auto kind =
      result == cudaErrorMemoryAllocation ? Status::Kind::declined : Status::Kind::failed;
  throw DeviceError{{kind, "CUDA could not " + action + ": " + cudaGetErrorString(result)}};
}

std::string dotted(int major, int minor) {
  return std::to_string(major) + "." + std::to_string(minor);
}

class Gpu final : public Device {
 public:
  Gpu() {
    int driver = 0;
    check(cudaDriverGetVersion(&driver), "ask for its driver");
    if (driver == 0) decline("no CUDA driver is installed");
    if (driver / 1000 < CUDART_VERSION / 1000) {
      decline("the driver supports CUDA " + dotted(driver / 1000, driver % 1000 / 10) +
              ", but this program needs " + dotted(CUDART_VERSION / 1000, 0));
    }
    int index = 0;
    cudaDeviceProp gpu{};
    check(cudaGetDevice(&index), "find a GPU");
    check(cudaGetDeviceProperties(&gpu, index), "describe the GPU");
    if (gpu.major < 8) {
      decline(std::string(gpu.name) + " has compute capability " + dotted(gpu.major, gpu.minor) +
              ", but the kernels need 8.0");
    }
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, entry<AppendRows>), "load the kernels");
    int memory_kilohertz = 0;
    check(cudaDeviceGetAttribute(&memory_kilohertz, cudaDevAttrMemoryClockRate, index),
          "read the memory clock");
    // Memory transfers on both edges of its clock.
    description_ = {gpu.name, gpu.multiProcessorCount,
                    2e3 * memory_kilohertz * gpu.memoryBusWidth / 8};
  }

  Description describe() const override { return description_; }

  DeviceMemory allocate(std::size_t bytes) override {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocate " + std::to_string(bytes) + " bytes");
    return {static_cast<std::byte*>(memory), [](std::byte* owned) { cudaFree(owned); }};
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copy memory");
  }

  void launch(const Launch& launch) override {
    const auto blocks = static_cast<unsigned>(launch.blocks);
    std::visit([&](const auto& kernel) { start(kernel, blocks); }, launch.kernel);
    check(cudaGetLastError(), "launch a kernel");
  }

  void wait() override { check(cudaDeviceSynchronize(), "run a kernel"); }

 private:
  template <class Arguments>
  static void start(const Arguments& kernel, unsigned blocks) {
    entry<<<blocks, block_threads>>>(kernel);
  }

  Description description_;
};

}  // namespace

std::shared_ptr<Device> open_gpu() { return std::make_shared<Gpu>(); }

}  // namespace kvcontract::cuda
