// Each operation on a cache is also applied to a plain model of it. Every byte must then agree.
#include <algorithm>
#include <cmath>

#include "properties/cases/choices.h"
#include "properties/cases/staging.h"
#include "properties/trial.h"

namespace kvcontract {
namespace {

constexpr Slot cleared_slot{Slot::Holds::zeros};

Contents with_every_token(const Trial& trial, const Pages& pages) {
  Contents contents = poisoned_pages(trial.test, pages);
  for (std::size_t index = 0; index < trial.test.sequences.size(); ++index) {
    fill_tokens(contents, pages.block_table[index], trial.inputs.sequences[index], 0,
                trial.test.sequences[index].seq_len);
  }
  return contents;
}

Contents with_every_page(const Case& test, Contents contents) {
  for (std::int64_t page = 0; page < test.num_blocks; ++page)
    contents[page].resize(test.block_size);
  return contents;
}

// Makes a new token's keys or values, and stores them in `model` as the cache should. They fall
// between the cache's numbers, and some rows are zeros or too large for it.
void append_rows(const Case& test, const Shard& shard, SeededChoices& random, float tensor_scale,
                 StagedRows& source, std::int64_t token, DenseRows& model) {
  const bool extreme = test.pattern == Pattern::extreme;
  std::vector<float> row(model.length);
  for (std::int64_t kv_head = 0; kv_head < model.kv_heads; ++kv_head) {
    const auto size = static_cast<float>(extreme ? random.one_of({1, 0, 2000}) : 1);
    for (std::int64_t channel = 0; channel < model.length; ++channel) {
      const float value = size * stepped(test, channel, random.signed_unit());
      row[channel] = round_to(test.query_element, value);
    }
    store_row(test, row, tensor_scale, model);
    const std::int64_t local_head = kv_head - shard.first_kv_head;
    if (local_head >= 0 && local_head < shard.layout.kv_heads)
      source.write(token, local_head, row.data());
  }
}

void check_append(const Trial& trial, const Shard& shard) {
  const Case& test = trial.test;
  const Pages pages = pages_of(test);
  Contents before = with_every_token(trial, pages);
  std::vector<std::int64_t> slots;
  for (std::size_t index = 0; index < test.sequences.size(); ++index) {
    const auto [seq_len, query_len] = test.sequences[index];
    for (std::int64_t token = seq_len - query_len; token < seq_len; ++token) {
      slots.push_back(token < 0
                          ? -1
                          : pages.block_table[index][token / test.block_size] * test.block_size +
                                token % test.block_size);
    }
  }
  Arena arena(trial.implementation);
  StagedCache cache(arena, test, trial.inputs, shard, before, stale_poison);
  const std::int64_t tokens = std::ssize(slots);
  StagedRows key(arena, test, "key", tokens, shard.layout.kv_heads, test.key_length, NAN);
  StagedRows value(arena, test, "value", tokens, shard.layout.kv_heads, test.value_length, NAN);

  SeededChoices random(test.seed, 4);
  DenseSequence appended{{test.kv_heads, test.key_length}, {test.kv_heads, test.value_length}};
  Contents after = before;
  std::int64_t stored = 0;
  for (std::int64_t token = 0; token < tokens; ++token) {
    if (slots[token] < 0) continue;
    append_rows(test, shard, random, trial.inputs.key_scale, key, token, appended.keys);
    append_rows(test, shard, random, trial.inputs.value_scale, value, token, appended.own_values);
    after.at(slots[token] / test.block_size)[slots[token] % test.block_size] = {
        Slot::Holds::token, &appended, stored++};
  }
  const Append call{cache.view(), key.view(), test.latent ? Activations{} : value.view(),
                    arena.keep("slots", slots)};
  trial.run(trial.implementation.append, call, arena, [&] { cache.expect(after); });
}

// Copies used pages to spare ones. Some cases copy one page twice.
void check_copy(const Trial& trial, const Shard& shard) {
  const Case& test = trial.test;
  const Pages pages = pages_of(test);
  Contents contents = with_every_token(trial, pages);
  Arena arena(trial.implementation);
  StagedCache cache(arena, test, trial.inputs, shard, contents, stale_poison);

  SeededChoices random(test.seed, 5);
  std::vector<std::int32_t> sources;
  std::vector<std::int32_t> destinations;
  for (const std::int32_t spare : pages.spare) {
    const auto row = random.among(pages.block_table);
    if (row.empty() || std::ssize(sources) == test.amount) continue;
    sources.push_back(random.among(row));
    destinations.push_back(spare);
    contents[spare] = contents[sources.back()];
  }
  const CopyBlocks call{cache.view(), arena.keep("sources", sources),
                        arena.keep("destinations", destinations)};
  trial.run(trial.implementation.copy_blocks, call, arena, [&] { cache.expect(contents); });
}

void check_roll(const Trial& trial, const Shard& shard) {
  const Case& test = trial.test;
  Contents contents = with_every_page(test, with_every_token(trial, pages_of(test)));
  Arena arena(trial.implementation);
  StagedCache cache(arena, test, trial.inputs, shard, contents, stale_poison);
  for (auto& [page, slots] : contents) {
    slots.erase(slots.begin(), slots.begin() + std::min(test.amount, test.block_size));
    slots.resize(test.block_size, cleared_slot);
  }
  trial.run(trial.implementation.roll, Roll{cache.view(), test.amount}, arena,
            [&] { cache.expect(contents); });
}

void check_resize(const Trial& trial, std::size_t rank) {
  const Case& test = trial.test;
  Case resized = test;
  resized.num_blocks = test.amount;
  const Contents old_contents = with_every_page(test, with_every_token(trial, pages_of(test)));
  Contents contents = with_every_page(resized, {});
  Arena arena(trial.implementation);
  const StagedCache source(arena, test, trial.inputs, trial.shards[rank], old_contents,
                           stale_poison);
  StagedCache destination(arena, resized, trial.inputs,
                          place(resized, trial.layouts).shards.at(rank), contents, stale_poison);
  for (auto& [page, slots] : contents) {
    slots =
        page < test.num_blocks ? old_contents.at(page) : std::vector(test.block_size, cleared_slot);
  }
  trial.run(trial.implementation.resize, Resize{source.view(), destination.view()}, arena,
            [&] { destination.expect(contents); });
}

}  // namespace

void check_cache_operation(const Trial& trial) {
  for (std::size_t rank = 0; rank < trial.shards.size(); ++rank) {
    const Operation operation = trial.test.operation;
    if (operation == Operation::append) check_append(trial, trial.shards[rank]);
    if (operation == Operation::copy) check_copy(trial, trial.shards[rank]);
    if (operation == Operation::roll) check_roll(trial, trial.shards[rank]);
    if (operation == Operation::resize) check_resize(trial, rank);
  }
}

}  // namespace kvcontract
