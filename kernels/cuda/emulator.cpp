#include "kernels/cuda/emulator.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <new>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

#include "kernels/cuda/append_rows.h"
#include "kernels/cuda/attend_any_cache.h"
#include "kernels/cuda/attend_tensor_cores.h"
#include "kernels/cuda/combine_splits.h"
#include "kernels/cuda/fiber.h"

namespace kvcontract::cuda {
namespace {

enum class Meeting { exit, barrier, warp_barrier, wait, shuffle, product };

// Where a thread has stopped, and what it brings there.
struct Stop {
  Meeting meeting = Meeting::exit;
  Site site = {"", 0};
  std::int64_t sent = 0;
  std::int64_t received = 0;
  int from_lane = 0;
  Element element = Element::f16;
  Left left = {};
  Right right = {};
  Sums* sums = nullptr;

  auto place() const { return std::tuple(meeting, site.file, site.line); }
};

std::string name_of(const Stop& stop) {
  if (stop.meeting == Meeting::exit) return "end of the kernel";
  constexpr std::string_view meetings[] = {"",     "barrier", "warp barrier",
                                           "wait", "shuffle", "product"};
  const std::string_view path = stop.site.file;
  return fmt::format("{} at {}:{}", meetings[static_cast<int>(stop.meeting)],
                     path.substr(path.rfind('/') + 1), stop.site.line);
}

// One thread's copies to shared memory. Each spoils its destination at once, and lands only when
// it is waited for.
class CopiesInFlight {
 public:
  void start(Packet<Pair>* to, const void* from) {
    std::memset(to, 0xff, sizeof *to);
    copies_.push_back({to, from, ended_groups_});
  }
  void end_group() { ++ended_groups_; }
  void land(int pending_groups) {
    std::erase_if(copies_, [&](const Copy& copy) {
      const bool due = copy.group < ended_groups_ - pending_groups;
      if (due) std::memcpy(copy.to, copy.from, sizeof *copy.to);
      return due;
    });
  }
  bool empty() const { return copies_.empty(); }

 private:
  struct Copy {
    Packet<Pair>* to;
    const void* from;
    std::int64_t group;
  };
  std::vector<Copy> copies_;
  std::int64_t ended_groups_ = 0;
};

// All ones is NaN as a float, and -1 as an index.
DeviceMemory poisoned_memory(std::size_t bytes) {
  constexpr std::align_val_t alignment{alignof(Packet<Pair>)};
  void* memory = std::memset(operator new(bytes, alignment), 0xff, bytes);
  return {static_cast<std::byte*>(memory), [](void* owned) { operator delete(owned, alignment); }};
}

// Assembles the matrices that simt.h describes from a warp's shares, and multiplies them.
void multiply_shares(std::span<const Stop> lanes) {
  float left[16][16];
  float right[16][8];
  const auto decode = [bf16 = lanes[0].element == Element::bf16](Pair pair, int half) {
    const auto bits = static_cast<std::uint16_t>(pair >> (16 * half));
    return bf16 ? Bf16Codec::decode(bits) : F16Codec::decode(bits);
  };
  for (int lane = 0; lane < warp_lanes; ++lane) {
    for (int half = 0; half < 2; ++half) {
      const int inner = 2 * (lane % 4) + half;
      for (int i = 0; i < 4; ++i) {
        left[lane / 4 + 8 * (i % 2)][inner + 8 * (i / 2)] = decode(lanes[lane].left.pairs[i], half);
      }
      for (int i = 0; i < 2; ++i) {
        right[inner + 8 * i][lane / 4] = decode(lanes[lane].right.pairs[i], half);
      }
    }
  }
  for (int row = 0; row < 16; ++row) {
    float sums[8] = {};
    for (int inner = 0; inner < 16; ++inner) {
      for (int column = 0; column < 8; ++column) {
        sums[column] += left[row][inner] * right[inner][column];
      }
    }
    for (int column = 0; column < 8; ++column) {
      lanes[4 * (row % 8) + column / 2].sums->at[row / 8][column % 2] += sums[column];
    }
  }
}

thread_local Emulator::Scheduler* running = nullptr;

}  // namespace

class Emulator::Scheduler {
 public:
  explicit Scheduler(std::string planted_fault) : planted_fault_(std::move(planted_fault)) {}

  void run_block(std::int64_t block, const std::function<void()>& thread) {
    running = this;
    block_ = block;
    body_ = &thread;
    shared_.reset();
    while (std::ssize(fibers_) < block_threads) fibers_.emplace_back(run_threads);
    std::array<int, block_warps> warps{};
    std::iota(warps.begin(), warps.end(), 0);
    do {
      std::shuffle(warps.begin(), warps.end(), random_);
      for (const int warp : warps) run_warp(warp * warp_lanes);
      require_together(0, block_threads);
    } while (stops_[0].meeting != Meeting::exit);
  }

  std::set<std::string> sites() const {
    std::set<std::string> names;
    for (const auto& [place, name] : sites_) names.insert(name);
    return names;
  }

  // The rest is for the thread that is running.
  int thread() const { return thread_; }
  std::int64_t block() const { return block_; }
  Stop& stop() { return stops_[thread_]; }
  CopiesInFlight& copies() { return copies_[thread_]; }

  void meet(Meeting meeting, Site site) {
    stop().meeting = meeting;
    stop().site = site;
    fibers_[thread_].suspend();
  }

  // Notes the site too.
  bool is_broken(Meeting meeting, Site site) {
    const auto [known, is_new] = sites_.try_emplace({meeting, site.file, site.line});
    if (is_new) known->second = name_of({meeting, site});
    return known->second == planted_fault_;
  }

  void* shared(std::size_t bytes) {
    if (!shared_) shared_ = poisoned_memory(bytes);
    return shared_.get();
  }

  void require(bool holds, const char* otherwise) {
    if (holds) return;
    fault_ = otherwise;
    fibers_[thread_].suspend();
  }

  void require_aligned(const void* address) {
    require(reinterpret_cast<std::uintptr_t>(address) % alignof(Packet<Pair>) == 0,
            "uses a misaligned packet");
  }

 private:
  static void run_threads() {
    for (;;) {
      (*running->body_)();
      running->require(running->copies().empty(), "ends with copies in flight");
      running->meet(Meeting::exit, {"", 0});
    }
  }

  [[noreturn]] void fail(const std::string& fault) {
    fibers_.clear();
    copies_ = {};
    fault_ = nullptr;
    throw DeviceError{{Status::Kind::failed, fmt::format("in block {}, {}", block_, fault)}};
  }

  void require_together(int first, int count) {
    for (int other = first; other < first + count; ++other) {
      if (stops_[other].place() == stops_[first].place()) continue;
      fail(fmt::format("thread {} is at the {}, but thread {} is at the {}", first,
                       name_of(stops_[first]), other, name_of(stops_[other])));
    }
  }

  // Until it reaches a barrier or its end.
  void run_warp(int first_thread) {
    const std::span<Stop> lanes(&stops_[first_thread], warp_lanes);
    for (;;) {
      const auto order = static_cast<int>(random_() % warp_lanes);
      for (int turn = 0; turn < warp_lanes; ++turn) {
        thread_ = first_thread + (turn ^ order);
        fibers_[thread_].resume();
        if (fault_ != nullptr) fail(fmt::format("thread {} {}", thread_, fault_));
      }
      require_together(first_thread, warp_lanes);
      if (lanes[0].meeting == Meeting::product) {
        multiply_shares(lanes);
      } else if (lanes[0].meeting == Meeting::shuffle) {
        const int mistake = is_broken(Meeting::shuffle, lanes[0].site) ? 1 : 0;
        for (Stop& lane : lanes) {
          lane.received = lanes[(lane.from_lane ^ mistake) & (warp_lanes - 1)].sent;
        }
      } else if (lanes[0].meeting != Meeting::warp_barrier) {
        return;
      }
    }
  }

  std::string planted_fault_;
  std::map<std::tuple<Meeting, const char*, int>, std::string> sites_;
  std::minstd_rand random_;
  std::deque<Fiber> fibers_;
  std::array<Stop, block_threads> stops_;
  std::array<CopiesInFlight, block_threads> copies_;
  const std::function<void()>* body_ = nullptr;
  DeviceMemory shared_;
  std::int64_t block_ = 0;
  int thread_ = 0;
  const char* fault_ = nullptr;
};

int thread_index() { return running->thread(); }
std::int64_t block_index() { return running->block(); }
void* shared_bytes(std::size_t count) { return running->shared(count); }

void barrier(Site site) {
  if (!running->is_broken(Meeting::barrier, site)) running->meet(Meeting::barrier, site);
}

void warp_barrier(Site site) {
  if (!running->is_broken(Meeting::warp_barrier, site)) running->meet(Meeting::warp_barrier, site);
}

std::int64_t shuffle(std::int64_t value, int from_lane, Site site) {
  Stop& stop = running->stop();
  stop.sent = value;
  stop.from_lane = from_lane;
  running->meet(Meeting::shuffle, site);
  return stop.received;
}

float shuffle(float value, int from_lane, Site site) {
  const std::int64_t bits = same_bits<std::int32_t>(value);
  return same_bits<float>(static_cast<std::int32_t>(shuffle(bits, from_lane, site)));
}

void start_copy(Packet<Pair>* to, const void* from) {
  running->require_aligned(from);
  running->copies().start(to, from);
}

void end_copy_group() { running->copies().end_group(); }

void await_copies(int pending, Site site) {
  if (!running->is_broken(Meeting::wait, site)) running->copies().land(pending);
}

void store_packet(float* address, Packet<float> packet) {
  running->require_aligned(address);
  std::memcpy(address, &packet, sizeof packet);
}

Pair round_pair(Element element, float first, float second) {
  const auto encode = element == Element::f16 ? F16Codec::encode : Bf16Codec::encode;
  return encode(first) | Pair{encode(second)} << 16;
}

void multiply_add(Element element, Left left, Right right, Sums& sums, Site site) {
  Stop& stop = running->stop();
  stop.element = element;
  stop.left = left;
  stop.right = right;
  stop.sums = &sums;
  running->meet(Meeting::product, site);
}

Emulator::Emulator(EmulatorOptions options)
    : options_(std::move(options)),
      scheduler_(std::make_unique<Scheduler>(options_.planted_fault)) {}

Emulator::~Emulator() = default;

Device::Description Emulator::describe() const {
  return {.name = "emulator",
          .multiprocessors = options_.multiprocessors,
          .works_in_host_memory = options_.works_in_host_memory};
}

DeviceMemory Emulator::allocate(std::size_t bytes) { return poisoned_memory(bytes); }

void Emulator::copy(void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); }

void Emulator::launch(const Launch& launch) {
  std::visit([&](const auto& kernel) { run_grid(launch.blocks, [&] { run(kernel); }); },
             launch.kernel);
}

void Emulator::run_grid(std::int64_t blocks, const std::function<void()>& thread) {
  // Last first, since CUDA promises no order.
  for (std::int64_t block = blocks - 1; block >= 0; --block) scheduler_->run_block(block, thread);
}

std::set<std::string> Emulator::sites() const { return scheduler_->sites(); }

}  // namespace kvcontract::cuda
