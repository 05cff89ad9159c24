#include "properties/properties.h"

#include <gtest/gtest.h>

#include "kernels/reference.h"
#include "properties/mistakes/imitation.h"
#include "properties/search.h"

namespace kvcontract {
namespace {

// Whether some case made for the topic blames `blamed`.
bool can_fail(const Implementation& kernel, const Topic& topic, Property blamed) {
  SeededChoices choices(0, 0);
  for (int count = 0; count < 300; ++count) {
    const Outcome outcome =
        check_case(kernel, *draw_case(space_with_every_feature(), topic, choices).test);
    if (outcome.violated() && outcome.property == blamed) return true;
  }
  return false;
}

TEST(Properties, EachCanFail) {
  using enum Property;
  const std::pair<Topic, Mistake> faults[] = {
      {{Operation::decode, paged_equals_dense}, Mistake::last_token_dropped},
      {{Operation::decode, page_order}, Mistake::block_table_ignored},
      {{Operation::decode, stray_read}, Mistake::whole_page_attended},
      {{Operation::decode, nan_poison}, Mistake::zero_times_unused},
      {{Operation::decode, stray_write}, Mistake::query_strides_for_output},
      {{Operation::prefill, chunked_equals_whole}, Mistake::causal_from_start},
      {{Operation::prefill, decode_equals_prefill}, Mistake::causal_from_start},
      {{Operation::decode, shards_concatenate}, Mistake::kv_heads_tiled},
      {{Operation::decode, layouts_agree}, Mistake::dense_page_stride},
      {{Operation::mixed, rows_independent}, Mistake::first_table_row},
      {{Operation::decode, parts_merge_to_whole}, Mistake::log_sum_exp_in_base_two},
      {{Operation::append, matches_model}, Mistake::padding_wraps},
      {{Operation::merge, matches_model}, Mistake::merged_in_base_two},
      {{Operation::decode, refuses_invalid}, Mistake::uneven_groups_accepted},
  };
  for (const auto& [topic, mistake] : faults) {
    EXPECT_TRUE(can_fail(imitation(mistake), topic, topic.property)) << name_of(topic.property);
  }
  EXPECT_TRUE(can_fail(imitation(Mistake::page_of_query_heads), {}, completes));
}

TEST(Properties, SeeFaultsInCacheOperations) {
  const Implementation sound = reference_implementation();
  const Implementation faulty{
      .copy_blocks =
          [&](CopyBlocks call) {
            call.cache.value = call.cache.key;
            return sound.copy_blocks(call);
          },
      .roll =
          [&](Roll call) {  // along the heads, and not the tokens
            std::swap(call.cache.block_size, call.cache.kv_heads);
            for (CacheAddress* at : {&call.cache.key.address, &call.cache.value.address}) {
              std::swap(at->slot_stride, at->kv_head_stride);
            }
            return sound.roll(call);
          },
      .resize = [&](Resize call) {  // leaves new blocks as it found them
        call.destination.num_blocks = std::min(call.destination.num_blocks, call.source.num_blocks);
        return sound.resize(call);
      }};
  for (const Operation operation : {Operation::copy, Operation::roll, Operation::resize}) {
    EXPECT_TRUE(can_fail(faulty, {operation, Property::matches_model}, Property::matches_model))
        << name_of(operation);
  }
}

TEST(Properties, SayWhereAStrayWriteFell) {
  const Implementation scribbler{.attend = [](const Attention& call) {
    Status status = reference_implementation().attend(call);
    const CachePart& values = call.cache.value;
    store_element(call.cache.element, values.data, values.index({0, 1, 0}, 0), 7);
    return status;
  }};
  EXPECT_EQ(
      check_case(scribbler, {.block_size = 2}).detail,
      "value_cache[1] (value of page 0, slot 1, KV head 0, channel 0) is 7, but should be 96");
}

TEST(Properties, RefuseAKernelThatValidatesTooLate) {
  const Implementation hasty{.attend = [](const Attention& call) {
    store_element(call.output.element, call.output.data, 0, 0);
    return validate(call);
  }};
  const Outcome outcome = check_case(hasty, {.property = Property::refuses_invalid});
  EXPECT_TRUE(outcome.violated());
  EXPECT_NE(outcome.detail.find("only after writing"), std::string::npos) << outcome.detail;
}

TEST(Properties, MakeNoCallWithoutASequence) {
  const Implementation kernel{.attend = [](const Attention& call) {
    if (call.batch_size() == 0) return Status{Status::Kind::failed, "there is no sequence"};
    return reference_implementation().attend(call);
  }};
  const Case no_queries{.operation = Operation::prefill,
                        .property = Property::decode_equals_prefill,
                        .sequences = {{1, 0}}};
  EXPECT_EQ(check_case(kernel, no_queries).kind, Outcome::Kind::held);
}

TEST(Properties, SampleALongPrefillAndBoundTheRest) {
  const Case prefill{.operation = Operation::prefill, .block_size = 600, .sequences = {{600, 600}}};
  EXPECT_FALSE(check_case(reference_implementation(), prefill).violated());
  for (const std::int64_t spoilt : {1, 300, 301, 302, 599}) {
    const Implementation kernel{.attend = [=](const Attention& call) {
      Status status = reference_implementation().attend(call);
      call.output.store(spoilt, 0, 0, NAN);
      return status;
    }};
    EXPECT_TRUE(check_case(kernel, prefill).violated()) << spoilt;
  }
}

}  // namespace
}  // namespace kvcontract
