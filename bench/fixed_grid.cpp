// The grid, inputs and tolerances follow vLLM's tests of FlashAttention over a paged cache, with
// shorter prefills. Append and merge get a test each in the same manner.
#include "bench/fixed_grid.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/reference.h"
#include "properties/cases/layouts.h"

namespace kvcontract {
namespace {

constexpr std::int64_t grid_block_size = 16;
constexpr std::int64_t grid_num_blocks = 256;

// Owns the memory of one call.
class GridCall {
 public:
  Activations rows(std::int64_t tokens, std::int64_t rows_per_token, std::int64_t length,
                   Element element = Element::bf16) {
    const std::int64_t count = tokens * rows_per_token * length;
    void* data = memory_.emplace_back(count * bytes_of(element)).data();
    for (std::int64_t index = 0; index < count; ++index)
      store_element(element, data, index, normal());
    return {data, count, element, rows_per_token * length, length};
  }

  Cache cache(std::int64_t kv_heads, std::int64_t length, Element element) {
    const Case sizes{.kv_heads = kv_heads,
                     .key_length = length,
                     .value_length = length,
                     .block_size = grid_block_size,
                     .num_blocks = grid_num_blocks};
    const std::int64_t slots = grid_num_blocks * grid_block_size;
    void* const buffers[] = {rows(slots, kv_heads, length, element).data,
                             rows(slots, kv_heads, length, element).data};
    return view_of(any_layout(sizes).by_rank[0], element, buffers);
  }

  float normal() { return normal_(random_); }
  std::mt19937& random() { return random_; }

 private:
  std::mt19937 random_;
  std::normal_distribution<float> normal_;
  std::deque<std::vector<std::byte>> memory_;
};

std::vector<float> values_of(Element element, const void* data, std::int64_t count) {
  std::vector<float> values;
  for (std::int64_t index = 0; index < count; ++index)
    values.push_back(load_element(element, data, index));
  return values;
}

// What a test reads back. Empty if the kernel failed.
using Observed = std::vector<float>;
struct GridTest {
  std::function<Observed(const Implementation&)> run;
  float absolute = 0.015F;
  float relative = 0.01F;
  Observed wanted;
};

template <class Call>
Observed output_of(const Kernel<Call>& kernel, const Call& call) {
  const Activations& output = call.output;
  std::fill_n(static_cast<std::byte*>(output.data), output.capacity * bytes_of(output.element),
              std::byte{});
  return kernel(call).ok() ? values_of(output.element, output.data, output.capacity) : Observed{};
}

struct GridBatch {
  std::vector<std::int32_t> seq_lens;
  std::vector<std::int32_t> query_lens;
};

void add_attention_tests(std::vector<GridTest>& tests, std::int64_t query_heads,
                         std::int64_t kv_heads, std::int64_t length, Element element) {
  static const GridBatch batches[] = {{{1328, 18, 463}, {1, 5, 17}}, {{523, 37, 2011}, {1, 1, 1}}};
  constexpr std::int64_t table_width = 126;
  const auto memory = std::make_shared<GridCall>();
  const Cache cache = memory->cache(kv_heads, length, element);
  std::vector<std::int32_t> table(3 * table_width);
  for (std::int32_t& page : table)
    page = static_cast<std::int32_t>(memory->random()() % grid_num_blocks);

  for (const GridBatch& batch : batches) {
    const std::int64_t tokens =
        std::accumulate(batch.query_lens.begin(), batch.query_lens.end(), 0);
    Attention call{.cache = cache,
                   .query_heads = query_heads,
                   .query = memory->rows(tokens, query_heads, length),
                   .output = memory->rows(tokens, query_heads, length),
                   .seq_lens = batch.seq_lens,
                   .query_lens = batch.query_lens,
                   .table_width = table_width,
                   .scale = 1 / std::sqrt(static_cast<float>(length))};
    for (const int variant : {0, 1, 2, 3}) {
      call.window = variant % 2 == 0 ? 0 : 256;
      call.soft_cap = variant / 2 == 0 ? 0 : 50;
      GridTest& test = tests.emplace_back();
      test.run = [memory, table, call](const Implementation& kernels) {
        Attention with_table = call;
        with_table.block_table = table;
        return output_of(kernels.attend, with_table);
      };
      if (is_quantised(element)) test.absolute = test.relative = 0.15F;
    }
  }
}

Observed run_grid_append(const Implementation& kernels) {
  constexpr std::int64_t tokens = 42;
  GridCall memory;
  std::vector<std::int64_t> slots(grid_num_blocks * grid_block_size);
  std::iota(slots.begin(), slots.end(), 0);
  std::shuffle(slots.begin(), slots.end(), memory.random());
  const Append call{memory.cache(2, 64, Element::bf16), memory.rows(tokens, 2, 64),
                    memory.rows(tokens, 2, 64), std::span(slots).first(tokens)};
  if (!kernels.append(call).ok()) return {};
  return values_of(call.cache.element, call.cache.key.data, call.cache.key.capacity);
}

Observed run_grid_merge(const Implementation& kernels) {
  constexpr std::int64_t tokens = 256;
  constexpr std::int64_t query_heads = 8;
  GridCall memory;
  const auto part = [&]() -> PartialAttention {
    const Activations logits = memory.rows(tokens, query_heads, 1, Element::f32);
    return {memory.rows(tokens, query_heads, 64),
            {static_cast<float*>(logits.data), tokens * query_heads}};
  };
  const PartialAttention parts[] = {part(), part()};
  return output_of(kernels.merge,
                   Merge{tokens, query_heads, 64, parts, memory.rows(tokens, query_heads, 64)});
}

std::vector<GridTest> make_grid() {
  std::vector<GridTest> tests{{run_grid_append}, {run_grid_merge}};
  for (const std::int64_t length : {40, 128}) {
    for (const Element element : {Element::bf16, Element::f8e4m3fn}) {
      add_attention_tests(tests, 4, 4, length, element);
      add_attention_tests(tests, 8, 2, length, element);
    }
  }
  for (GridTest& test : tests) test.wanted = test.run(reference_implementation());
  return tests;
}

}  // namespace

bool passes_fixed_grid(const Implementation& implementation) {
  static const std::vector<GridTest> tests = make_grid();
  return std::all_of(tests.begin(), tests.end(), [&](const GridTest& test) {
    const Observed got = test.run(implementation);
    return std::equal(got.begin(), got.end(), test.wanted.begin(), test.wanted.end(),
                      [&](float value, float wanted) {
                        return std::abs(value - wanted) <=
                               test.absolute + test.relative * std::abs(wanted);
                      });
  });
}

}  // namespace kvcontract
