#include "kernels/cuda/job.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <type_traits>

#include "core/checked.h"
#include "kernels/cuda/plan.h"
#include "kernels/cuda/simt.h"

namespace kvcontract::cuda {
namespace {

constexpr std::size_t packet_bytes = sizeof(Packet<Pair>);

enum class Use { read, written };

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

// Calls `move(pointer, bytes, use)` on each buffer of a call, and points the call at the result.
template <class Move>
struct Relocator {
  Move move;

  template <class Item>
  void operator()(std::span<Item>& items, Use use = Use::read) {
    if (items.empty()) return;
    void* data = const_cast<std::remove_const_t<Item>*>(items.data());
    items = {static_cast<Item*>(move(data, items.size_bytes(), use)), items.size()};
  }
  void operator()(Activations& rows, Use use = Use::read) {
    rows.data = move(rows.data, rows.capacity * bytes_of(rows.element), use);
  }
  void operator()(Cache& cache, Use use) {
    for (CachePart* part : {&cache.key, &cache.value}) {
      part->data = move(part->data, part->capacity * bytes_of(cache.element), use);
      (*this)(part->scales.per_token, use);
    }
  }
  void operator()(Attention& call) {
    (*this)(call.cache, Use::read);
    (*this)(call.query);
    (*this)(call.output, Use::written);
    (*this)(call.log_sum_exp, Use::written);
    (*this)(call.block_table);
    (*this)(call.alibi_slopes);
    (*this)(call.sinks);
    call.seq_lens = call.query_lens = {};  // the tasks stand for them
  }
  void operator()(Append& call) {
    (*this)(call.cache, Use::written);
    (*this)(call.key);
    if (!call.cache.latent) (*this)(call.value);
    (*this)(call.slots);
  }
};

template <class Call, class Move>
Call relocated(Call call, Move move) {
  Relocator<Move>{move}(call);
  return call;
}

// Host memory that one or more overlapping buffers cover, such as fused keys and values.
struct Region {
  const void* host;
  std::size_t bytes;
  std::byte* device = nullptr;

  std::uintptr_t begin() const { return address_of(host); }
  std::uintptr_t end() const { return begin() + bytes; }
};

std::vector<Region> without_overlaps(std::vector<Region> buffers) {
  std::sort(buffers.begin(), buffers.end(),
            [](const Region& a, const Region& b) { return a.begin() < b.begin(); });
  std::vector<Region> regions;
  for (const Region& buffer : buffers) {
    if (regions.empty() || buffer.begin() >= regions.back().end()) regions.push_back(buffer);
    regions.back().bytes = std::max(regions.back().bytes, buffer.end() - regions.back().begin());
  }
  return regions;
}

// Whether every 8 channels of every row are one aligned packet.
bool is_in_packets(const CachePart& part) {
  const CacheAddress& at = part.address;
  const bool split = part.length > at.channel_run;
  const std::int64_t steps = part.length | at.offset | at.block_stride | at.slot_stride |
                             at.kv_head_stride |
                             (split ? at.channel_run | at.channel_run_stride : 0);
  return at.channel_stride == 1 && steps % 8 == 0 && address_of(part.data) % packet_bytes == 0;
}

}  // namespace

template <class Item>
Item* Job::allocate(std::size_t count) {
  if (count == 0) return nullptr;
  return reinterpret_cast<Item*>(
      memory_.emplace_back(device_.allocate(count * sizeof(Item))).get());
}

template <class Item>
std::span<const Item> Job::copy_to_device(const std::vector<Item>& items) {
  Item* copy = allocate<Item>(items.size());
  if (copy != nullptr) device_.copy(copy, items.data(), items.size() * sizeof(Item));
  return {copy, items.size()};
}

template <class Call>
Call Job::copy_to_device(Call call) {
  if (device_.describe().works_in_host_memory) return call;
  std::vector<Region> buffers;
  relocated(call, [&](void* host, std::size_t bytes, Use) {
    buffers.push_back({host, bytes});
    return host;
  });
  std::vector<Region> regions = without_overlaps(std::move(buffers));
  for (Region& region : regions) {
    const std::size_t skew = region.begin() % packet_bytes;  // keeps each buffer's alignment
    region.device = allocate<std::byte>(skew + region.bytes) + skew;
    device_.copy(region.device, region.host, region.bytes);
  }
  return relocated(call, [&](void* host, std::size_t bytes, Use use) {
    const Region& region = *std::find_if(regions.begin(), regions.end(), [&](const Region& each) {
      return address_of(host) < each.end();
    });
    void* copy = region.device + (address_of(host) - region.begin());
    if (use == Use::written) results_.push_back({host, copy, bytes});
    return copy;
  });
}

template <class Arguments>
void Job::add_launch(const Arguments& kernel, std::int64_t blocks) {
  if (blocks > std::numeric_limits<std::int32_t>::max()) {
    throw DeviceError{{Status::Kind::declined, "the call needs more blocks than a CUDA grid has"}};
  }
  if (blocks > 0) launches_.push_back({kernel, blocks});
}

template <class Arguments>
void Job::add_attention(const Attention& on_host, const Attention& on_device) {
  const std::int64_t multiprocessors = device_.describe().multiprocessors;
  const Plan plan = plan_attention(
      on_host, multiprocessors * Arguments::resident_blocks * Arguments::tasks_per_block);
  const Partials partials{allocate<Softmax>(plan.partials),
                          allocate<float>(plan.partials * on_host.cache.value.length)};
  add_launch(Arguments{{on_device, copy_to_device(plan.tasks), partials}},
             ceil_div(std::ssize(plan.tasks), Arguments::tasks_per_block));
  add_launch(CombineSplits{on_device, copy_to_device(plan.tiles), plan.most_rows, partials},
             ceil_div(std::ssize(plan.tiles) * plan.most_rows, block_warps));
}

Job::Job(Device& device, const Attention& call) : device_(device) {
  // With no queries, validation has asked nothing of their buffers.
  if (std::none_of(call.query_lens.begin(), call.query_lens.end(), std::identity())) return;
  const Attention on_device = copy_to_device(call);
  const Cache& cache = on_device.cache;
  const std::int64_t length = std::max(cache.key.length, cache.value.length);
  const auto suits = [&](Element element, std::int64_t most_length) {
    return cache.element == element && call.query.element == element && length <= most_length &&
           is_in_packets(cache.key) && is_in_packets(cache.value);
  };
  if (suits(Element::f16, 64)) {
    add_attention<AttendOnTensorCores<Element::f16, 64>>(call, on_device);
  } else if (suits(Element::f16, 128)) {
    add_attention<AttendOnTensorCores<Element::f16, 128>>(call, on_device);
  } else if (suits(Element::bf16, 64)) {
    add_attention<AttendOnTensorCores<Element::bf16, 64>>(call, on_device);
  } else if (suits(Element::bf16, 128)) {
    add_attention<AttendOnTensorCores<Element::bf16, 128>>(call, on_device);
  } else {
    add_attention<AttendAnyCache>(call, on_device);
  }
}

Job::Job(Device& device, const Append& call) : device_(device) {
  if (call.slots.empty()) return;
  add_launch(AppendRows{copy_to_device(call)},
             ceil_div(std::ssize(call.slots) * call.cache.kv_heads, block_warps));
}

void Job::launch() const {
  for (const Launch& each : launches_) device_.launch(each);
}

void Job::finish() const {
  device_.wait();
  for (const Result& result : results_) device_.copy(result.host, result.device, result.bytes);
}

}  // namespace kvcontract::cuda
