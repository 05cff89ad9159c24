// Every case compares attention with the oracle. Most properties first compare two runs of the
// kernel that differ in one respect, so that a failure names its cause.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/reference.h"
#include "properties/cases/choices.h"
#include "properties/cases/staging.h"
#include "properties/trial.h"

namespace kvcontract {
namespace {

// One row of a call: tokens [first_token, end_token) of a case's sequence, as if they were all of
// it, and some of its queries, as if they were those of the newest of these tokens.
struct BatchRow {
  std::size_t sequence;
  std::int64_t first_token;
  std::int64_t end_token;
  std::int64_t first_query;
  std::int64_t query_len;
};
using Batch = std::vector<BatchRow>;

// What lies in memory and in table entries that the call does not address.
struct Surroundings {
  float poison = stale_poison;
  bool wild_table = false;  // entries of -1, in place of a stale page's id
};

Batch whole_batch(const Case& test) {
  Batch batch;
  for (std::size_t index = 0; index < test.sequences.size(); ++index) {
    batch.push_back({index, 0, test.sequences[index].seq_len, 0, test.sequences[index].query_len});
  }
  return batch;
}

// The arguments that describe the batch, and the cache's contents. Tokens that have left the window
// stay, as they do in a server, so a kernel may mask them instead of skipping them.
Contents describe_batch(const Trial& trial, const Batch& batch, const Surroundings& surroundings,
                        Arena& arena, Attention& call) {
  const Case& test = trial.test;
  const Pages pages = pages_of(test);
  Contents contents = poisoned_pages(test, pages);
  std::vector<std::int32_t> seq_lens;
  std::vector<std::int32_t> query_lens;
  for (const BatchRow& row : batch) {
    const std::int64_t seq_len = row.end_token - row.first_token;
    seq_lens.push_back(static_cast<std::int32_t>(seq_len));
    query_lens.push_back(static_cast<std::int32_t>(row.query_len));
    call.table_width = std::max(call.table_width, test.pages_of({seq_len}) + test.spare_columns);
    fill_tokens(contents, pages.block_table[row.sequence], trial.inputs.sequences[row.sequence],
                row.first_token, row.end_token);
  }
  const std::int32_t stale_page = pages.spare.empty() ? 0 : pages.spare[0];
  std::vector<std::int32_t> table(batch.size() * call.table_width,
                                  surroundings.wild_table ? -1 : stale_page);
  for (std::int64_t row = 0; row < std::ssize(batch); ++row) {
    std::copy_n(pages.block_table[batch[row].sequence].begin(), test.pages_of({seq_lens[row]}),
                table.begin() + row * call.table_width);
  }
  call.seq_lens = arena.keep("seq_lens", seq_lens);
  call.query_lens = arena.keep("query_lens", query_lens);
  call.block_table = arena.keep("block_table", table);
  return contents;
}

void attend_on_shard(const Trial& trial, const Shard& shard, const Batch& batch,
                     const Surroundings& surroundings, Results& results) {
  const Case& test = trial.test;
  Arena arena(trial.implementation);
  const auto of_shard = [&](const char* name, const std::vector<float>& by_query_head) {
    if (by_query_head.empty()) return std::span<const float>();
    const auto first = by_query_head.begin() + shard.first_query_head;
    return arena.keep(name, std::vector(first, first + shard.query_heads));
  };
  Attention call{.query_heads = shard.query_heads,
                 .scale = test.scale(),
                 .window = test.window,
                 .soft_cap = static_cast<float>(test.soft_cap),
                 .alibi_slopes = of_shard("alibi_slopes", trial.inputs.alibi_slopes)};
  if (test.sinks) call.sinks = of_shard("sinks", trial.inputs.sinks);
  const Contents contents = describe_batch(trial, batch, surroundings, arena, call);
  const StagedCache cache(arena, test, trial.inputs, shard, contents, surroundings.poison);

  // For each query of the call, the row in `results` of the shard's first head.
  std::vector<std::int64_t> result_rows;
  for (const BatchRow& row : batch) {
    const std::int64_t first = trial.inputs.sequences[row.sequence].first_query + row.first_query;
    for (std::int64_t query = first; query < first + row.query_len; ++query) {
      result_rows.push_back(query * test.query_heads + shard.first_query_head);
    }
  }
  const std::int64_t tokens = std::ssize(result_rows);
  const auto for_each_query = [&](auto visit) {
    for (std::int64_t token = 0; token < tokens; ++token) {
      for (std::int64_t head = 0; head < shard.query_heads; ++head) {
        visit(token, head, result_rows[token] + head);
      }
    }
  };
  StagedRows query(arena, test, "query", tokens, shard.query_heads, test.key_length,
                   surroundings.poison);
  StagedRows output(arena, test, "output", tokens, shard.query_heads, test.value_length,
                    surroundings.poison);
  Buffer& log_sum_exp = arena.add("log_sum_exp", Element::f32,
                                  test.log_sum_exp ? tokens * shard.query_heads : 0, stale_poison);
  for_each_query([&](std::int64_t token, std::int64_t head, std::int64_t row) {
    query.write(token, head, &trial.inputs.queries[row * test.key_length]);
  });
  call.cache = cache.view();
  call.query = query.view();
  call.output = output.view();
  call.log_sum_exp = log_sum_exp.floats();

  trial.run(trial.implementation.attend, call, arena, [&] {
    for_each_query([&](std::int64_t token, std::int64_t head, std::int64_t row) {
      output.take(token, head, &results.output[row * test.value_length]);
      if (test.log_sum_exp)
        results.log_sum_exp[row] = log_sum_exp.take(token * shard.query_heads + head);
    });
  });
}

// Runs each batch on every shard. The results of queries that no batch has are those of `others`.
Results attend_in(const Trial& trial, const std::vector<Batch>& batches,
                  const Surroundings& surroundings = {}, Results others = {}) {
  const std::int64_t rows = trial.test.query_count() * trial.test.query_heads;
  others.output.resize(rows * trial.test.value_length, NAN);
  others.log_sum_exp.resize(rows, NAN);
  for (const Batch& batch : batches) {
    if (batch.empty()) continue;  // no kernel has to take a call with no sequence
    for (const Shard& shard : trial.shards)
      attend_on_shard(trial, shard, batch, surroundings, others);
  }
  return others;
}

Results attend_whole(const Trial& trial, const Surroundings& surroundings = {}) {
  return attend_in(trial, {whole_batch(trial.test)}, surroundings);
}

std::vector<Batch> in_chunks(const Case& test) {
  const std::int64_t chunk = std::max<std::int64_t>(test.amount, 1);
  std::vector<Batch> batches;
  for (const BatchRow& row : whole_batch(test)) {
    for (std::int64_t first = 0; first < row.query_len; first += chunk) {
      const std::int64_t end = std::min(first + chunk, row.query_len);
      if (first / chunk == std::ssize(batches)) batches.emplace_back();
      batches[first / chunk].push_back(
          {row.sequence, 0, row.end_token - (row.query_len - end), first, end - first});
    }
  }
  return batches;
}

Batch last_queries(const Case& test) {
  Batch batch;
  for (const BatchRow& row : whole_batch(test)) {
    if (row.query_len > 0) batch.push_back({row.sequence, 0, row.end_token, row.query_len - 1, 1});
  }
  return batch;
}

std::vector<Batch> one_by_one(const Case& test) {
  std::vector<Batch> batches;
  for (const BatchRow& row : whole_batch(test)) batches.push_back({row});
  return batches;
}

// Cuts what each decode query sees at random places, attends to each piece, and merges them.
Results attend_in_parts(const Trial& whole) {
  Trial trial = whole;
  trial.test.window = 0;
  trial.test.shared_pages = 0;
  trial.test.log_sum_exp = true;
  SeededChoices random(trial.test.seed, 2);
  Batch batch = whole_batch(trial.test);
  for (BatchRow& row : batch) row.end_token = oldest_seen(whole.test, row.end_token - 1);

  std::vector<Results> parts;
  for (std::int64_t left = trial.test.amount; left >= 0; --left) {
    for (BatchRow& row : batch) {
      const std::int64_t seq_len = trial.test.sequences[row.sequence].seq_len;
      row.first_token = row.end_token;
      row.end_token = left == 0 ? seq_len : random.between(row.first_token, seq_len);
    }
    // The last piece takes the sink, which the correction below must not move.
    trial.test.sinks = whole.test.sinks && left == 0;
    Results& part = parts.emplace_back(attend_in(trial, {batch}));
    // ALiBi measured distances from the piece's end, and not from the query.
    for (std::size_t row = 0; trial.test.alibi && row < part.log_sum_exp.size(); ++row) {
      const BatchRow& piece = batch[row / trial.test.query_heads];
      const std::int64_t distance = trial.test.sequences[piece.sequence].seq_len - piece.end_token;
      part.log_sum_exp[row] -=
          trial.inputs.alibi_slopes[row % trial.test.query_heads] * static_cast<double>(distance);
    }
  }
  const Kernel<Merge>& own = whole.implementation.merge;
  return run_merge(whole, own ? own : reference_implementation().merge, parts);
}

// The same data, in other pages.
Trial relaid(Trial trial, std::int64_t layout, std::int64_t tensor_parallel) {
  trial.test.layout = layout;
  trial.test.tensor_parallel = tensor_parallel;
  Placement placement = place(trial.test, trial.layouts);
  if (placement.shards.empty()) {
    throw TrialEnded{{Outcome::Kind::declined, trial.test.property, placement.refusal}};
  }
  trial.shards = std::move(placement.shards);
  return trial;
}

void compare_two_runs(const Trial& trial, const Results& results, const Results& bound) {
  const Case& test = trial.test;
  // Two sound runs may each be a bound away from the exact result.
  const auto agrees_with = [&](const Results& other, std::string_view source, double slack = 2) {
    trial.compare(results, other, bound, slack, source);
  };
  switch (test.property) {
    case Property::page_order: {
      Trial reordered = trial;
      reordered.test.page_order = test.page_order == 0 ? 1 : 0;
      return agrees_with(attend_whole(reordered), "another order of pages");
    }
    case Property::stray_read:
      return agrees_with(attend_whole(trial, {.poison = 0, .wild_table = true}),
                         "a run with zeros in unaddressed memory");
    case Property::nan_poison:
      return agrees_with(attend_whole(trial, {.poison = NAN}),
                         "a run with NaN in unaddressed memory");
    case Property::chunked_equals_whole:
      return agrees_with(attend_in(trial, in_chunks(test)), "prefill in chunks");
    case Property::decode_equals_prefill:
      return agrees_with(attend_in(trial, {last_queries(test)}, {}, results), "decode");
    case Property::shards_concatenate:
      return agrees_with(attend_whole(relaid(trial, test.layout, 1)), "a run without shards");
    case Property::layouts_agree:
      return agrees_with(
          attend_whole(relaid(trial, test.layout == 0 ? test.seed + 1 : 0, test.tensor_parallel)),
          "another layout");
    case Property::rows_independent:
      return agrees_with(attend_in(trial, one_by_one(test)), "the sequence alone");
    case Property::parts_merge_to_whole:
      // The merge has errors of its own, and takes the parts' log-sum-exps as logits.
      return agrees_with(attend_in_parts(trial), "merging its parts", 5);
    default:
      return;
  }
}

}  // namespace

Results attend_once(const Trial& trial) {
  return attend_whole(trial,
                      {.poison = trial.test.property == Property::nan_poison ? NAN : stale_poison});
}

void check_attention(const Trial& trial) {
  const Results results = attend_whole(trial);
  const Expected expected = dense_attention(trial.test, trial.inputs);
  const auto compare_with_oracle = [&] {
    Trial dense = trial;
    dense.test.property = Property::paged_equals_dense;
    dense.compare(results, expected.exact, expected.bound, 1, "dense attention");
  };
  // Blame NaN only if the kernel is right without it.
  const bool oracle_first = trial.test.property == Property::nan_poison;
  if (oracle_first) compare_with_oracle();
  compare_two_runs(trial, results, expected.bound);
  if (!oracle_first) compare_with_oracle();
}

}  // namespace kvcontract
