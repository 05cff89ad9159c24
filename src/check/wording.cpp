#include "check/wording.h"

#include <fmt/core.h>

#include <utility>

#include "core/quantity.h"

namespace kvcontract {

std::string rule_of_quantity(std::string_view quantity) {
  constexpr std::pair<std::string_view, const char*> rules[] = {
      {"attention_head_count_kv", "kv-head-count"},
      {"attention_head_count", "query-head-count"},
      {"key_length", "head-size"},
      {"value_length", "head-size"},
      {"kv_lora_rank", "latent-size"},
      {"block_count", "layer-count"},
      {"embedding_length", "embedding-size"},
      {"vocab_size", "vocabulary-size"},
      {"sliding_window", "window"},
      {"rope_dimension_count", "rope"},
      {"rope_freq_base", "rope"},
      {"rope_scaling_factor", "rope"},
      {"block_size", "block-size"},
      {"cache_dtype", "cache-dtype"}};
  for (const auto& [name, rule] : rules) {
    if (name == quantity) return rule;
  }
  return "wrong-value";
}

std::string amount_of(std::string_view quantity, const Value& value) {
  if (value.is_nothing()) return fmt::format("no {}", quantity);
  const Quantity* shared = find_quantity(quantity);
  if (shared == nullptr || value == 1) return fmt::format("{} = {}", quantity, value.plain());
  return fmt::format("{} {}", value.plain(), shared->noun);
}

}  // namespace kvcontract
