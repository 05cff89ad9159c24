#include "core/model.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "core/quantity.h"

namespace kvcontract {
namespace {

constexpr std::array<std::string_view, 8> layer_kind_names{
    "full", "sliding", "chunked", "recurrent", "shared", "cross", "encoder", "none"};

}  // namespace

std::string_view to_string(LayerKind kind) {
  return layer_kind_names[static_cast<std::size_t>(kind)];
}

std::optional<LayerKind> parse_layer_kind(std::string_view name) {
  for (std::size_t index = 0; index < layer_kind_names.size(); ++index) {
    if (layer_kind_names[index] == name) return static_cast<LayerKind>(index);
  }
  return std::nullopt;
}

bool stores_cache(LayerKind kind) {
  return kind == LayerKind::full || kind == LayerKind::sliding || kind == LayerKind::chunked;
}

bool attends(LayerKind kind) { return kind != LayerKind::recurrent && kind != LayerKind::none; }

std::string_view to_string(TensorStore::Kind kind) {
  return store_kind_names[static_cast<std::size_t>(kind)];
}

std::int64_t TensorStore::entry_elements() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::optional<std::int64_t> TensorStore::bytes(const Dtype& stored_as,
                                               std::optional<std::int64_t> context_tokens,
                                               std::int64_t shards) const {
  // As with K and V, shards beyond the heads hold copies.
  if (kind == Kind::cross && shape.size() == 3)
    shards = std::clamp<std::int64_t>(shape[1], 1, shards);
  const auto entry_bytes = stored_as.bytes_for(ceil_div(entry_elements(), is_split ? shards : 1));
  if (kind == Kind::state) return entry_bytes;
  const auto tokens = encoder_tokens ? encoder_tokens : context_tokens;
  // Tokens that do not fill an entry wait in a state.
  return entry_bytes && tokens ? checked_multiply(*entry_bytes, *tokens / ratio) : std::nullopt;
}

const TokenStore* Layer::cache() const {
  for (const Store& store : stores) {
    if (const auto* tokens = std::get_if<TokenStore>(&store)) return tokens;
  }
  return nullptr;
}

bool Model::has_cache() const {
  return std::ranges::any_of(layers, [](const Layer& layer) { return layer.cache() != nullptr; });
}

void Model::add_layer(Layer layer, const std::function<Value(std::string_view)>& value_of) {
  layers.push_back(std::move(layer));
  for (const Quantity& quantity : quantities()) {
    if (quantity.owner != Quantity::Owner::model) continue;
    const Value value = value_of(quantity.name);
    auto known = hparams.find(quantity.name);
    if (known == hparams.end() && !value.has_content()) continue;
    if (known == hparams.end()) known = hparams.try_emplace(std::string(quantity.name)).first;
    std::vector<Value>& by_layer = known->second;
    by_layer.resize(layers.size() - 1, Value::null());
    by_layer.push_back(value.is_known() ? value : Value::null());
  }
}

void Model::repeat_layer(std::size_t count) {
  layers.resize(count, Layer(layers[0]));
  for (auto& [name, by_layer] : hparams) by_layer.resize(count, Value(by_layer[0]));
}

std::optional<Value> common_value(const std::vector<Value>& by_layer) {
  Value common = Value::null();
  for (const Value& value : by_layer) {
    if (value.is_nothing()) continue;
    if (common.is_nothing()) common = value;
    if (value != common) return std::nullopt;
  }
  return common;
}

}  // namespace kvcontract
