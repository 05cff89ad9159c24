#include "worker/cuda_memory.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/process.h"

namespace kvcontract {
namespace {

// Only the touched parts of a huge pool, since reading the rest would allocate it.
std::vector<Region> stretches_of(Region region) {
  constexpr std::int64_t most_whole_bytes = 1 << 29;
  if (region.bytes <= most_whole_bytes) return {region};
  std::vector<Region> stretches;
  const std::int64_t end = region.offset + region.bytes;
  for (std::int64_t at = region.offset;
       (at = lseek(shared_descriptor, at, SEEK_DATA)) >= 0 && at < end;
       at += stretches.back().bytes) {
    stretches.push_back(
        {at, std::min<std::int64_t>(lseek(shared_descriptor, at, SEEK_HOLE), end) - at});
  }
  return stretches;
}

}  // namespace

template <class... Arguments>
int CudaMemory::try_driver(const char* function, Arguments... arguments) const {
  void* found = dlsym(library_, function);
  if (found == nullptr)
    throw std::runtime_error(fmt::format("the CUDA driver has no {}", function));
  return reinterpret_cast<int (*)(Arguments...)>(found)(arguments...);
}

template <class... Arguments>
void CudaMemory::driver(const char* function, Arguments... arguments) const {
  check(try_driver(function, arguments...), function);
}

void CudaMemory::check(int result, const char* function) const {
  if (result == 0) return;
  const char* text = nullptr;
  try_driver("cuGetErrorString", result, &text);
  throw std::runtime_error(fmt::format("{} gave CUDA error {}: {}", function, result,
                                       text != nullptr ? text : "unknown"));
}

CudaMemory::CudaMemory() : library_(dlopen("libcuda.so.1", RTLD_NOW)) {
  if (library_ == nullptr)
    throw std::runtime_error("it uses CUDA memory, but no CUDA driver is installed");
  // The primary context is the one that the CUDA runtime uses.
  int device = 0;
  void* context = nullptr;
  driver("cuInit", 0U);
  driver("cuDeviceGet", &device, 0);
  driver("cuDevicePrimaryCtxRetain", &context, device);
  driver("cuCtxSetCurrent", context);
}

bool CudaMemory::upload(const std::byte* file, const std::vector<Region>& regions) {
  constexpr int out_of_memory = 2;
  for (const Region& region : regions) {
    std::byte* device = nullptr;
    const int result = try_driver("cuMemAlloc_v2", &device, region.bytes);
    if (result == out_of_memory) {
      free_copies();
      return false;
    }
    check(result, "cuMemAlloc_v2");
    const Copy& copy = copies_.emplace_back(Copy{region, device, stretches_of(region)});
    driver("cuMemsetD8_v2", device, std::uint8_t{0}, region.bytes);
    for (const auto [offset, bytes] : copy.stretches)
      driver("cuMemcpyHtoD_v2", address_of(offset), file + offset, bytes);
  }
  driver("cuCtxSynchronize");  // the kernel may use a stream that does not wait for these
  return true;
}

void* CudaMemory::address_of(std::int64_t byte_offset) const {
  const auto copy = std::find_if(copies_.begin(), copies_.end(), [&](const Copy& each) {
    return byte_offset >= each.region.offset &&
           byte_offset < each.region.offset + each.region.bytes;
  });
  return copy->device + (byte_offset - copy->region.offset);
}

void CudaMemory::download(std::byte* file) {
  driver("cuCtxSynchronize");
  for (const Copy& copy : copies_) {
    for (const auto [offset, bytes] : copy.stretches)
      driver("cuMemcpyDtoH_v2", file + offset, address_of(offset), bytes);
  }
  free_copies();
}

void CudaMemory::free_copies() {
  for (const Copy& copy : std::exchange(copies_, {})) driver("cuMemFree_v2", copy.device);
}

}  // namespace kvcontract
