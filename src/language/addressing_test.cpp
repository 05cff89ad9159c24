#include "language/addressing.h"

#include <gtest/gtest.h>

#include "language/library.h"
#include "language/runtime_scope.h"

namespace kvcontract {
namespace {

// Of layer 1 of 3, with 7 pages of 5 tokens, 2 KV heads, keys of 12 and values of 4.
CacheLayout layout_of(const std::string& tensors) {
  Library library("my.toml", "format = 1\nname = 'my'\naxes.run.size = 4\n[tensors]\n" + tensors);
  const Value settings = Value::Map{{"block_count", 3}, {"num_blocks", 7},
                                    {"block_size", 5},  {"attention_head_count_kv", 2},
                                    {"key_length", 12}, {"value_length", 4}};
  const ByName<RuntimeFile> files;
  Evaluation evaluation;
  RuntimeScope scope(evaluation, library.runtime("my")->contract(""), files, settings, nullptr);
  const Evaluation::Bound layer(evaluation, "layer", 1);
  return cache_layout(scope);
}

// Of page 6, token 3, head 1.
std::int64_t offset_of(const CacheAddress& address, std::int64_t channel) {
  return address.row(6, 3, 1) + address.within_row(channel);
}

TEST(Addressing, FlattenedLayersAndHalves) {
  const CacheLayout layout = layout_of("cache = 'block (layer kv kv_head slot channel)'");
  EXPECT_EQ(layout.buffers[0].shape, (std::vector<std::int64_t>{7, 720}));
  EXPECT_EQ(offset_of(layout.key, 9), ((((6 * 3 + 1) * 2 + 0) * 2 + 1) * 5 + 3) * 12 + 9);
  EXPECT_EQ(offset_of(layout.value, 9), ((((6 * 3 + 1) * 2 + 1) * 2 + 1) * 5 + 3) * 12 + 9);
}

TEST(Addressing, SplitChannelsAndSeparateBuffers) {
  const CacheLayout layout = layout_of(
      "key_cache = 'block kv_head channel/run slot channel%run'\nvalue_cache = 'block kv_head "
      "value_channel slot'");
  EXPECT_EQ(offset_of(layout.key, 9), (((6 * 2 + 1) * 3 + 2) * 5 + 3) * 4 + 1);
  EXPECT_EQ(offset_of(layout.value, 2), ((6 * 2 + 1) * 4 + 2) * 5 + 3);
  EXPECT_EQ(layout.value.buffer, 1U);
  EXPECT_EQ(std::pair(layout.key_length, layout.value_length), std::pair(12L, 4L));
}

TEST(Addressing, JoinedChannelsInAnotherMemoryOrder) {
  const CacheLayout layout = layout_of(
      "cache.axes = 'block kv_head slot key_channel+value_channel'\n"
      "cache.order = 'block slot kv_head key_channel+value_channel'");
  EXPECT_EQ(offset_of(layout.key, 9), ((6 * 5 + 3) * 2 + 1) * 16 + 9);
  EXPECT_EQ(offset_of(layout.value, 2), ((6 * 5 + 3) * 2 + 1) * 16 + 12 + 2);
}

}  // namespace
}  // namespace kvcontract
