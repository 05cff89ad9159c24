// Times the CUDA kernels on arguments that are already on the GPU, and a copy within its memory.
// cuda.py turns the times into ratios.
#include <benchmark/benchmark.h>

#include <functional>
#include <iostream>
#include <string>

#include "bench/workload.h"
#include "core/stopwatch.h"
#include "kernels/cuda/job.h"
#include "kernels/validate.h"

namespace kvcontract {
namespace {

// Queues many runs before it waits, so that the time to start one is hidden as in a server.
void time_on(cuda::Device& gpu, benchmark::State& state, const std::function<void()>& run) {
  constexpr int queued_runs = 10;
  run();
  gpu.wait();
  while (state.KeepRunning()) {
    const Stopwatch stopwatch;
    for (int done = 0; done < queued_runs; ++done) run();
    gpu.wait();
    state.SetIterationTime(stopwatch.seconds() / queued_runs);
  }
}

void add_timed(const std::string& name, const std::function<void(benchmark::State&)>& body) {
  benchmark::RegisterBenchmark(name.c_str(), body)
      ->Iterations(20)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

void add_copy(cuda::Device& gpu) {
  add_timed("copy", [&gpu](benchmark::State& state) {
    constexpr std::size_t bytes = std::size_t{1} << 30;
    const cuda::DeviceMemory from = gpu.allocate(bytes);
    const cuda::DeviceMemory to = gpu.allocate(bytes);
    time_on(gpu, state, [&] { gpu.copy(to.get(), from.get(), bytes); });
    state.counters["bytes"] = 2.0 * bytes;  // read and written
  });
}

void add_attention(cuda::Device& gpu, const std::string& name, const Workload& work) {
  add_timed(name, [&gpu, work](benchmark::State& state) {
    const Prepared prepared(work);
    if (Status status = validate(prepared.call()); !status.ok()) throw cuda::DeviceError{status};
    const cuda::Job job(gpu, prepared.call());
    time_on(gpu, state, [&] { job.launch(); });
    state.counters["bytes"] = static_cast<double>(prepared.cache_words().size_bytes());
    state.counters["batch_size"] = work.batch_size;
    state.counters["seq_len"] = work.seq_len;
    state.counters["query_len"] = work.query_len;
    state.counters["query_heads"] = static_cast<double>(work.query_heads);
    state.counters["kv_heads"] = static_cast<double>(work.kv_heads);
    state.counters["length"] = static_cast<double>(work.length);
  });
}

void run_on(cuda::Device& gpu) {
  benchmark::AddCustomContext("gpu", gpu.describe().name);
  benchmark::AddCustomContext("peak_bytes_per_second",
                              std::to_string(gpu.describe().peak_bytes_per_second));
  add_copy(gpu);
  add_attention(gpu, "decode", {.batch_size = 64});
  add_attention(gpu, "decode-batch-8", {});
  add_attention(gpu, "decode-one-long-sequence", {.batch_size = 1, .seq_len = 1 << 17});
  add_attention(gpu, "decode-head-major",
                {.batch_size = 64, .order = PageOrder::head_slot_channel});
  add_attention(gpu, "decode-64-channels", {.batch_size = 64, .length = 64});
  add_attention(gpu, "decode-bf16",
                {.batch_size = 64, .element = Element::bf16, .query_element = Element::bf16});
  add_attention(gpu, "decode-f8e4m3fn", {.batch_size = 64, .element = Element::f8e4m3fn});
  add_attention(gpu, "prefill", {.batch_size = 1, .seq_len = 2048, .query_len = 2048});
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace kvcontract

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    kvcontract::run_on(*kvcontract::cuda::open_gpu());
  } catch (const kvcontract::cuda::DeviceError& error) {
    std::cerr << "cuda_bench: " << error.status.message << '\n';
    return 2;
  }
}
