#include "core/quantity.h"

#include <fmt/core.h>

#include <cmath>

#include "core/dtype.h"
#include "core/error.h"

namespace kvcontract {
namespace {

constexpr auto of_model = Quantity::Owner::model;
constexpr auto of_deployment = Quantity::Owner::deployment;
constexpr auto a_count = Quantity::Type::count;
constexpr std::int64_t most_tokens = std::int64_t{1} << 40;

constexpr Quantity all_quantities[] = {
    {"block_count", "layers", of_model, a_count, 4096},
    {"embedding_length", "embedding channels", of_model, a_count, 1 << 20},
    {"feed_forward_length", "feed-forward channels", of_model, a_count, 1 << 24, 0},
    {"vocab_size", "vocabulary tokens", of_model, a_count, 1 << 26},
    {"context_length", "tokens of context", of_model, a_count, most_tokens},
    {"attention_head_count", "query heads", of_model, a_count, 1 << 14},
    {"attention_head_count_kv", "KV heads", of_model, a_count, 1 << 14},
    {"key_length", "channels in a key", of_model, a_count, 1 << 16},
    {"value_length", "channels in a value", of_model, a_count, 1 << 16},
    {"sliding_window", "tokens in the window", of_model, a_count, most_tokens},
    {"kv_lora_rank", "latent channels", of_model, a_count, 1 << 16},
    {"rope_dimension_count", "rotary channels", of_model, a_count, 1 << 16, 0},
    {"rope_freq_base", "as the RoPE base", of_model, Quantity::Type::number},
    {"rope_scaling_factor", "as the RoPE scaling factor", of_model, Quantity::Type::number},

    {"tensor_parallel", "tensor shards", of_deployment, a_count, 1 << 10},
    {"pipeline_parallel", "pipeline stages", of_deployment, a_count, 1 << 10},
    {"block_size", "tokens in a page", of_deployment, a_count, 1 << 24},
    {"num_blocks", "pages", of_deployment, a_count, most_tokens},
    {"batch_size", "sequences", of_deployment, a_count, 1 << 20},
    {"seq_len", "tokens", of_deployment, a_count, most_tokens},
    {"max_seq_len", "tokens at most", of_deployment, a_count, most_tokens},
    {"cache_dtype", "as the cache dtype", of_deployment, Quantity::Type::dtype},
    {"chunk_size", "chunk tokens", of_deployment, a_count, most_tokens},
    {"num_chunks", "chunks", of_deployment, a_count, most_tokens},
};

[[noreturn]] void refuse(const Quantity& quantity, const Value& value, std::string_view wanted) {
  const Origin origin = value.origin_or();
  const std::string_view name = origin.key.empty() ? quantity.name : origin.key;
  const bool shown = !value.is(Value::Type::list) && !value.is(Value::Type::map);
  throw InputError(origin, fmt::format("`{}` is {}, but must be {}", name,
                                       shown ? value.literal() : describe(value.type()), wanted));
}

}  // namespace

Value Quantity::accept(const Value& value) const {
  if (!value.has_content()) return value;
  if (type == Type::dtype) {
    if (!value.is(Value::Type::text)) refuse(*this, value, "the name of a dtype");
    return Value(canonical_dtype(value.text())).from(value);
  }
  if (type == Type::number) {
    if (!value.is_number()) refuse(*this, value, "a number");
    return value;
  }
  const double count = value.is_number() ? value.real() : -1;
  if (!(count >= static_cast<double>(least) && count <= static_cast<double>(most)) ||
      count != std::floor(count)) {
    refuse(*this, value, fmt::format("a whole number from {} to {}", least, most));
  }
  return Value(static_cast<std::int64_t>(count)).from(value);
}

std::span<const Quantity> quantities() { return all_quantities; }

const Quantity* find_quantity(std::string_view name) {
  for (const Quantity& quantity : all_quantities) {
    if (quantity.name.size() == name.size() && quantity.name[0] == name[0] && quantity.name == name)
      return &quantity;
  }
  return nullptr;
}

bool is_model_quantity(std::string_view name) {
  const Quantity* quantity = find_quantity(name);
  return quantity != nullptr && quantity->owner == of_model;
}

}  // namespace kvcontract
