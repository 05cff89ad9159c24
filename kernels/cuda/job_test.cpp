#include "kernels/cuda/job.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "kernels/cuda/cuda.h"
#include "kernels/cuda/emulator.h"

namespace kvcontract::cuda {
namespace {

// Decode of one token with one head, whose arguments all lie in this struct. The emulator could
// read host memory where a GPU cannot, so a test has to spoil it to see that it does not.
struct OneToken {
  alignas(16) std::uint16_t pool[2][16] = {};
  std::uint16_t query[8] = {};
  std::uint16_t output[8] = {};
  float scales[2] = {1, 2};
  float slope = 1;
  float sink = 0;
  float log_sum_exp = 0;
  std::int32_t one = 1;
  std::int32_t page = 0;
  std::int64_t slot = 0;

  // The keys' and values' buffers overlap, but start apart.
  Cache cache(Element element) {
    const CacheAddress address{.channel_run = 8};
    Cache view{element, 1, 1, 1, {pool[0], 32, address, 8}, {pool[1], 16, address, 8}};
    if (is_quantised(element)) {
      view.key.scales.per_token = {&scales[0], 1};
      view.value.scales.per_token = {&scales[1], 1};
    }
    return view;
  }

  Attention attention(Element element) {
    return {.cache = cache(element),
            .query_heads = 1,
            .query = {query, 8, Element::f16},
            .output = {output, 8, Element::f16},
            .log_sum_exp = {&log_sum_exp, 1},
            .seq_lens = {&one, 1},
            .query_lens = {&one, 1},
            .block_table = {&page, 1},
            .table_width = 1,
            .alibi_slopes = {&slope, 1},
            .sinks = {&sink, 1}};
  }

  void run_on_copies(const Job& job) {
    std::fill_n(reinterpret_cast<unsigned char*>(this), sizeof *this, 0xff);
    job.launch();
    EXPECT_EQ(std::count(reinterpret_cast<unsigned char*>(this),
                         reinterpret_cast<unsigned char*>(this + 1), 0xff),
              sizeof *this);
    job.finish();
  }
};

TEST(CudaJob, AttendsInDeviceMemoryAlone) {
  OneToken host;
  host.pool[1][0] = 3;
  Emulator emulator;
  host.run_on_copies(Job(emulator, host.attention(Element::i8)));
  EXPECT_EQ(F16Codec::decode(host.output[0]), 3);  // scaled by 2, and shared with the sink
  EXPECT_FLOAT_EQ(host.log_sum_exp, std::log(2.0F));
}

TEST(CudaJob, AppendsInDeviceMemoryAlone) {
  OneToken host;
  host.query[0] = F16Codec::encode(127);
  host.output[0] = F16Codec::encode(-508);
  const Attention views = host.attention(Element::i8);
  Emulator emulator;
  host.run_on_copies(
      Job(emulator, Append{views.cache, views.query, views.output, {&host.slot, 1}}));
  EXPECT_EQ(load_element(Element::i8, host.pool[0], 0), 127);
  EXPECT_EQ(load_element(Element::i8, host.pool[1], 0), -127);
  EXPECT_EQ(host.scales[0], 1);
  EXPECT_EQ(host.scales[1], 4);
}

TEST(CudaJob, UsesTensorCoresOnlyForAlignedPackets) {
  const auto on_tensor_cores = [](const Attention& call) {
    Emulator emulator;
    const Job job(emulator, call);
    job.launch();
    return !std::holds_alternative<AttendAnyCache>(job.launches()[0].kernel);
  };
  OneToken host;
  Attention call = host.attention(Element::f16);
  EXPECT_TRUE(on_tensor_cores(call));
  call.cache.value.address.offset = 4;
  EXPECT_FALSE(on_tensor_cores(call));
  call.cache.value = {&host.pool[1][1], 8, call.cache.key.address, 8};
  EXPECT_FALSE(on_tensor_cores(call));
}

TEST(CudaJob, TakesABatchWithNoQueriesAndNoBuffersForThem) {
  OneToken host;
  Attention call = host.attention(Element::f16);
  const std::int32_t none = 0;
  call.query_lens = {&none, 1};
  call.query = call.output = {.capacity = -1};
  call.log_sum_exp = {};
  EXPECT_TRUE(implementation_on(std::make_shared<Emulator>()).attend(call).ok());
}

TEST(CudaImplementation, RunsOrSaysWhyNot) {
  const Implementation found = find_implementation("cuda").value();
  EXPECT_EQ(found.unavailable.empty(), found.attend != nullptr) << found.unavailable;
}

}  // namespace
}  // namespace kvcontract::cuda
