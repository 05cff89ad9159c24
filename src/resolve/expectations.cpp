#include "resolve/expectations.h"

#include <algorithm>
#include <set>

#include "core/checked.h"
#include "core/lists.h"
#include "language/shapes.h"

namespace kvcontract {
namespace {

// The index's value if this case depends on it, and otherwise all its values.
std::vector<std::int64_t> covered(Scope& scope, std::string_view index) {
  const Value* own = scope.evaluation().current_index(index);
  const Value range = own != nullptr ? Value::List{*own} : scope.range_of(index);
  std::vector<std::int64_t> values;
  for (const Value& value : range.is(Value::Type::list) ? range.list() : Value::List()) {
    if (value.is(Value::Type::integer)) values.push_back(value.integer());
  }
  return values;
}

void add_all(std::vector<std::int64_t>& to, const std::vector<std::int64_t>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

void sort_unique(std::vector<std::int64_t>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

void add_tensor(RuntimeScope& runtime, const Tensor& tensor, std::vector<ExpectedTensor>& all) {
  ByName<std::size_t> positions;  // by shape and dtype
  runtime.for_each_case([&] {
    const auto forms = possible_forms(runtime, tensor.forms);
    if (forms.empty() || truth_of(runtime.get("holds_layer")) == false) return;
    ExpectedTensor expected{.name = tensor.name,
                            .shape = shape_of(runtime, *forms.back()),
                            .dtype = dtype_of(runtime, tensor)};
    expected.bytes = bytes_of(runtime, tensor, expected.shape);
    const auto [position, added] =
        positions.emplace(to_string(expected.shape) + expected.dtype, all.size());
    if (added) all.push_back(expected);
    add_all(all[position->second].layers, covered(runtime, "layer"));
    add_all(all[position->second].ranks, covered(runtime, "rank"));
  });
}

Size scaled_sum(Size sum, const Value& part, std::size_t times) {
  const Size each = whole_number(part);
  const Size all = each ? checked_multiply(*each, static_cast<std::int64_t>(times)) : Size();
  return sum && all ? checked_add(*sum, *all) : Size();
}

}  // namespace

std::vector<ExpectedTensor> expected_tensors(RuntimeScope& runtime) {
  std::vector<ExpectedTensor> all;
  for (const Tensor& tensor : runtime.contract().tensors) add_tensor(runtime, tensor, all);
  for (ExpectedTensor& tensor : all) {
    sort_unique(tensor.layers);
    sort_unique(tensor.ranks);
  }
  return all;
}

std::optional<CacheMemory> cache_memory(RuntimeScope& runtime) {
  const auto stated_or = [&](const char* name, const Value& fallback) {
    Value stated;
    runtime.in_case({}, [&] { stated = runtime.get(name); });
    return stated.has_content() ? stated : fallback;
  };
  const Scope::Supposing dtype(runtime, "cache_dtype",
                               stated_or("cache_dtype", stated_or("model.weight_dtype", "f16")));
  const Scope::Supposing batch(runtime, "batch_size", stated_or("batch_size", 1));

  Size token_bytes = 0;
  Size total_bytes = 0;
  std::map<std::int64_t, Size> rank_bytes;
  runtime.for_each_case([&] {
    const auto is_held = truth_of(runtime.get("holds_layer"));
    if (is_held == false) return;
    const Value per_token = is_held ? runtime.get("token_bytes") : Value::unknown();
    const Value per_layer = runtime.get("layer_bytes");
    const std::size_t layers = covered(runtime, "layer").size();
    const std::vector<std::int64_t> ranks = covered(runtime, "rank");
    token_bytes = scaled_sum(token_bytes, per_token, layers * ranks.size());
    total_bytes = scaled_sum(total_bytes, per_layer, layers * ranks.size());
    for (const std::int64_t rank : ranks) {
      Size& bytes = rank_bytes.try_emplace(rank, 0).first->second;
      bytes = scaled_sum(bytes, per_layer, layers);
    }
  });
  if (!(token_bytes > 0)) return std::nullopt;
  CacheMemory memory{.dtype = runtime.get("cache_dtype").plain(),
                     .bytes_per_token = *token_bytes,
                     .context_tokens = whole_number(stated_or("context_tokens", {})),
                     .batch_size = runtime.get("batch_size").integer(),
                     .ranks = std::ssize(rank_bytes),
                     .total_bytes = total_bytes};
  for (const auto& [rank, bytes] : rank_bytes)
    memory.largest_rank_bytes = std::max(memory.largest_rank_bytes, bytes);
  return memory;
}

std::map<std::int64_t, std::int64_t> memory_by_context(RuntimeScope& runtime, const Model& model,
                                                       const CacheMemory& stated) {
  if (!(stated.context_tokens > 0) || !stated.total_bytes) return {};
  const std::int64_t longest = *stated.context_tokens;
  std::map<std::int64_t, std::int64_t> curve{{longest, *stated.total_bytes}};
  constexpr std::int64_t steps = 32;
  std::set<std::int64_t> lengths{1};
  for (std::int64_t step = 1; step < steps; ++step) lengths.insert(longest / steps * step);
  for (const Layer& layer : model.layers) {
    if (layer.cache && layer.cache->window && std::ssize(lengths) < 2 * steps)
      lengths.insert(*layer.cache->window);  // where the curve bends
  }
  // A contract works its context out from either of these, so both are scaled.
  Size seq_len;
  Size max_seq_len;
  runtime.in_case({}, [&] {
    seq_len = whole_number(runtime.get("seq_len"));
    max_seq_len = whole_number(runtime.get("max_seq_len"));
  });
  for (const std::int64_t length : lengths) {
    if (length < 1 || length >= longest) continue;
    const auto scaled = [&](std::int64_t whole) {
      const Size product = checked_multiply(whole, length);
      return product ? Value(ceil_div(*product, longest)) : Value::unknown();
    };
    const Scope::Supposing most(runtime, "max_seq_len", scaled(max_seq_len.value_or(longest)));
    const Scope::Supposing actual(runtime, "seq_len", seq_len ? scaled(*seq_len) : Value());
    try {
      const auto memory = cache_memory(runtime);
      if (memory && memory->context_tokens && memory->total_bytes &&
          memory->context_tokens < longest)
        curve.emplace(*memory->context_tokens, *memory->total_bytes);
    } catch (const InputError&) {
      continue;  // the contract has no figure for this length, which is no fault of the deployment
    }
  }
  return curve;
}

std::optional<Model> stated_model(RuntimeScope& runtime) {
  const Size layer_count = whole_number(runtime.get("block_count"));
  if (!layer_count) return std::nullopt;
  const std::vector<std::int64_t> storing = covered(runtime, "layer");
  if (storing.empty()) return std::nullopt;
  Model model;
  for (std::int64_t layer = 0; layer < *layer_count; ++layer) {
    const bool stores = contains(storing, layer);
    const Evaluation::Bound bound(runtime.evaluation(), "layer", stores ? layer : storing[0]);
    const auto count = [&](const char* name) { return whole_number(runtime.get(name)); };
    const bool is_latent = truth_of(runtime.get("latent")) == true;
    const Size heads = is_latent ? 1 : count("attention_head_count_kv");
    const Size key_length = count(is_latent ? "latent_width" : "key_length");
    const Size value_length = is_latent ? 0 : count("value_length");
    if (!heads || !key_length || !value_length) return std::nullopt;
    const Size window = count("sliding_window");
    const Layer storing_layer{window ? LayerKind::sliding : LayerKind::full,
                              LayerCache{*heads, *key_length, *value_length, window}};
    model.add_layer(stores ? storing_layer : Layer(),
                    [&](std::string_view name) { return runtime.get(name); });
  }
  return model;
}

}  // namespace kvcontract
