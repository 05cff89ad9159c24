// Times the SIMD kernels and their yardstick. kernels.py turns the times into ratios.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <future>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "bench/plain_read.h"
#include "kernels/simd/simd.h"

namespace kvcontract {
namespace {

// The order of a page's axes.
enum class PageOrder { slot_head_channel, head_slot_channel, split_channels };

struct Workload {
  std::int32_t batch_size = 8;
  std::int32_t seq_len = 4096;
  std::int32_t query_len = 1;
  std::int64_t query_heads = 32;
  std::int64_t kv_heads = 8;
  std::int64_t length = 128;
  std::int64_t block_size = 16;
  Element element = Element::f16;
  PageOrder order = PageOrder::slot_head_channel;
};

// Normally distributed elements, aligned as a framework's tensors are.
class RandomBuffer {
 public:
  RandomBuffer(Element element, std::int64_t count)
      : bytes_(count * bytes_of(element)), data_(std::aligned_alloc(64, bytes_), std::free) {
    const std::int64_t drawn = std::min<std::int64_t>(count, 100'003);
    std::mt19937 random(count);
    std::normal_distribution<float> normal;
    for (std::int64_t index = 0; index < drawn; ++index) {
      store_element(element, data(), index, normal(random));
    }
    for (std::int64_t filled = drawn * bytes_of(element); filled < bytes_; filled *= 2) {
      std::memcpy(static_cast<char*>(data()) + filled, data(), std::min(filled, bytes_ - filled));
    }
  }

  void* data() const { return data_.get(); }
  std::span<const std::uint32_t> words() const {
    return {static_cast<const std::uint32_t*>(data()), bytes_ / sizeof(std::uint32_t)};
  }

 private:
  std::int64_t bytes_;
  std::unique_ptr<void, decltype(&std::free)> data_;
};

// One buffer holds every page of keys and then every page of values. All are in use, shuffled.
Cache cache_of(const Workload& work, void* pool) {
  const std::int64_t pages = std::int64_t{work.batch_size} * work.seq_len / work.block_size;
  const std::int64_t page_elements = work.block_size * work.kv_heads * work.length;
  CacheAddress key{.block_stride = page_elements,
                   .slot_stride = work.length,
                   .kv_head_stride = work.block_size * work.length,
                   .channel_run = work.length};
  if (work.order == PageOrder::slot_head_channel) {
    key.slot_stride = work.kv_heads * work.length;
    key.kv_head_stride = work.length;
  }
  CacheAddress value = key;
  value.offset = pages * page_elements;
  if (work.order == PageOrder::split_channels) {
    // Keys are [kv_head, channel / 8, slot, 8], and values [kv_head, channel, slot].
    key.channel_run = key.slot_stride = 8;
    key.channel_run_stride = work.block_size * key.channel_run;
    value.slot_stride = 1;
    value.channel_stride = work.block_size;
  }
  return {.element = work.element,
          .num_blocks = pages,
          .block_size = work.block_size,
          .kv_heads = work.kv_heads,
          .key = {pool, 2 * value.offset, key, work.length},
          .value = {pool, 2 * value.offset, value, work.length}};
}

class Prepared {
 public:
  explicit Prepared(const Workload& work)
      : activations_(work.query_heads * work.length * work.batch_size * work.query_len),
        pool_(work.element, cache_of(work, nullptr).key.capacity),
        query_(Element::f16, activations_),
        output_(Element::f16, activations_),
        seq_lens_(work.batch_size, work.seq_len),
        query_lens_(work.batch_size, work.query_len),
        table_(cache_of(work, nullptr).num_blocks) {
    std::iota(table_.begin(), table_.end(), 0);
    std::shuffle(table_.begin(), table_.end(), std::mt19937(1));
    const auto rows = [&](const RandomBuffer& buffer) {
      return Activations{buffer.data(), activations_, Element::f16, work.query_heads * work.length,
                         work.length};
    };
    call_ = {.cache = cache_of(work, pool_.data()),
             .query_heads = work.query_heads,
             .query = rows(query_),
             .output = rows(output_),
             .seq_lens = seq_lens_,
             .query_lens = query_lens_,
             .block_table = table_,
             .table_width = work.seq_len / work.block_size,
             .scale = 1 / std::sqrt(static_cast<float>(work.length))};
  }

  void attend(benchmark::State& state, int threads) const {
    const Implementation simd = simd_implementation({.threads = threads});
    while (state.KeepRunning()) {
      const Status status = simd.attend(call_);
      if (!status.ok()) state.SkipWithError(status.message.c_str());
    }
  }

  void read(benchmark::State& state, int threads) const {
    const std::size_t share = pool_.words().size() / threads;
    while (state.KeepRunning()) {
      std::vector<std::future<std::uint32_t>> others;
      for (int thread = 1; thread < threads; ++thread) {
        others.push_back(std::async(std::launch::async, plain_read,
                                    pool_.words().subspan(thread * share, share)));
      }
      benchmark::DoNotOptimize(plain_read(pool_.words().first(share)));
    }
  }

 private:
  std::int64_t activations_;
  RandomBuffer pool_;
  RandomBuffer query_;
  RandomBuffer output_;
  std::vector<std::int32_t> seq_lens_;
  std::vector<std::int32_t> query_lens_;
  std::vector<std::int32_t> table_;
  Attention call_;
};

// Registers "decode" and "read", or else "prefill", with the suffix. Many short repetitions, of
// which the fastest counts, are what a busy machine disturbs least.
void add_benchmarks(const std::string& suffix, const Workload& work, int repetitions,
                    int most_threads = 1) {
  const auto prepared = std::async(std::launch::deferred, [work] {
                          return std::make_unique<Prepared>(work);
                        }).share();
  const auto add = [&](std::string name, auto run, int threads) {
    name += suffix + (threads > 1 ? "-" + std::to_string(threads) + "-threads" : "");
    benchmark::RegisterBenchmark(
        name.c_str(), [=](benchmark::State& state) { (*prepared.get().*run)(state, threads); })
        ->Iterations(1)
        ->Repetitions(repetitions)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
  };
  for (int threads = 1; threads <= most_threads; ++threads) {
    add(work.query_len == 1 ? "decode" : "prefill", &Prepared::attend, threads);
    if (work.query_len == 1) add("read", &Prepared::read, threads);
  }
}

}  // namespace
}  // namespace kvcontract

int main(int argc, char** argv) {
  using namespace kvcontract;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::AddCustomContext("target", simd_targets().front());

  add_benchmarks("", {}, 100, 2);
  add_benchmarks("-10x-context", {.seq_len = 40960}, 12);
  add_benchmarks("-head-major", {.order = PageOrder::head_slot_channel}, 20);
  add_benchmarks("-split-channels", {.order = PageOrder::split_channels}, 10);
  add_benchmarks("-one-token-pages", {.block_size = 1}, 20);
  add_benchmarks("-multi-head", {.batch_size = 2, .kv_heads = 32}, 20);
  add_benchmarks("-bf16", {.element = Element::bf16}, 20);
  add_benchmarks("-f8e4m3fn", {.element = Element::f8e4m3fn}, 20);
  add_benchmarks("", {.batch_size = 1, .seq_len = 2048, .query_len = 2048}, 5, 2);
  benchmark::RunSpecifiedBenchmarks();
}
