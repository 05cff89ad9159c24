#include "properties/cases/reach.h"

#include <algorithm>

#include "properties/oracle/cache_model.h"

namespace kvcontract {

void Reach::widen(std::string_view quantity, std::int64_t size) {
  Range& range = sizes.try_emplace(quantity, Range{size, size}).first->second;
  range = {std::min(range.least, size), std::max(range.most, size)};
}

void Reach::add(const Reach& other) {
  for (const auto& [quantity, range] : other.sizes) {
    widen(quantity, range.least);
    widen(quantity, range.most);
  }
  cache_elements.insert(other.cache_elements.begin(), other.cache_elements.end());
  for (const auto& [feature, cases] : other.cases_with) cases_with[feature] += cases;
  for (const auto& [kind, count] : other.steps) steps[kind] += count;
}

void Reach::add(const Case& test) {
  widen("attention_head_count", test.query_heads);
  widen("attention_head_count_kv", test.kv_heads);
  widen("key_length", test.key_length);
  widen("value_length", test.value_length);
  widen("block_size", test.block_size);
  widen("num_blocks", test.num_blocks);
  widen("tensor_parallel", test.tensor_parallel);
  widen("batch_size", std::ssize(test.sequences));
  for (const Sequence& sequence : test.sequences) {
    widen("seq_len", sequence.seq_len);
    if (test.steps.empty()) widen("query_len", sequence.query_len);
  }
  cache_elements.insert(test.cache_element);
  for (const Feature feature : features_of(test)) ++cases_with[feature];
  if (test.steps.empty()) return;
  for (const std::string_view name : method_names) steps.try_emplace(name);
  for (const CacheStep& step : test.steps) ++steps[name_of(step.method)];
  steps["copy-on-write"] += summary_of_steps(test).copies_on_write;
}

}  // namespace kvcontract
