#include "kernels/cuda/emulator.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace kvcontract::cuda {
namespace {

testing::AssertionResult launch_fails(Emulator& emulator, std::string_view message,
                                      const std::function<void()>& thread) {
  try {
    emulator.run_grid(1, thread);
    return testing::AssertionFailure() << "the launch succeeded";
  } catch (const DeviceError& error) {
    return testing::AssertionResult(error.status.message.find(message) != std::string::npos)
           << error.status.message;
  }
}

TEST(CudaEmulator, GivesEachBlockFreshSharedMemory) {
  std::vector<float> seen;
  Emulator().run_grid(2, [&] {
    auto& cells = shared_memory<float[block_threads]>();
    EXPECT_TRUE(std::isnan(cells[thread_index()]));
    cells[thread_index()] = static_cast<float>(block_index() + 1);
    barrier();
    const float sum = sum_among<warp_lanes>(cells[block_threads - 1 - thread_index()]);
    if (thread_index() == 0) seen.push_back(sum);
  });
  EXPECT_EQ(seen, (std::vector<float>{64, 32}));
}

TEST(CudaEmulator, FailsThreadsThatDoNotMeetAndThenRecovers) {
  Emulator emulator;
  EXPECT_TRUE(launch_fails(emulator, "but thread 32 is at the end of the kernel", [] {
    if (warp_index() != 1) barrier();
  }));
  EXPECT_TRUE(launch_fails(emulator, "is at the shuffle at emulator_test.cpp", [] {
    if (lane_index() == 7) shuffle(1.0F, 0);
  }));
  int threads = 0;
  emulator.run_grid(1, [&] { ++threads; });
  EXPECT_EQ(threads, block_threads);
}

TEST(CudaEmulator, LandsACopyOnlyWhenItsGroupIsAwaited) {
  const Packet<Pair> source{{1, 2, 3, 4}};
  Emulator().run_grid(1, [&] {
    auto& own = shared_memory<Packet<Pair>[block_threads][2]>()[thread_index()];
    for (Packet<Pair>& packet : own) {
      start_copy(&packet, &source);
      end_copy_group();
    }
    await_copies<1>();
    EXPECT_EQ(own[0].words[3], 4U);
    EXPECT_NE(own[1].words[3], 4U);
    await_copies<0>();
    EXPECT_EQ(own[1].words[3], 4U);
  });
}

TEST(CudaEmulator, FailsMisalignedAndAbandonedCopies) {
  const Packet<Pair> source[2] = {};
  Emulator emulator;
  EXPECT_TRUE(launch_fails(emulator, "misaligned",
                           [&] { start_copy(&shared_memory<Packet<Pair>>(), &source->words[2]); }));
  EXPECT_TRUE(launch_fails(emulator, "ends with copies in flight",
                           [&] { start_copy(&shared_memory<Packet<Pair>>(), source); }));
}

}  // namespace
}  // namespace kvcontract::cuda
