#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/value.h"

namespace kvcontract {

enum class LayerKind {
  full,       // attends to every token
  sliding,    // attends to the newest `window` tokens
  chunked,    // attends within chunks of `window` tokens
  recurrent,  // keeps a state of fixed size
  shared,     // attends to another layer's cache
  cross,      // attends to an image or an encoder
  encoder,    // attends both ways, and keeps nothing
  none,       // has no attention
};

std::string_view to_string(LayerKind kind);
std::optional<LayerKind> parse_layer_kind(std::string_view name);
bool stores_cache(LayerKind kind);
bool attends(LayerKind kind);

// What a layer stores per token, before sharding. A latent layer is one head whose key is the
// cached width and whose value has no channels.
struct LayerCache {
  std::int64_t kv_heads = 0;
  std::int64_t key_length = 0;
  std::int64_t value_length = 0;
  std::optional<std::int64_t> window;

  bool is_latent() const { return value_length == 0; }
  std::int64_t elements_per_token() const { return kv_heads * (key_length + value_length); }
  bool operator==(const LayerCache&) const = default;
};

struct Layer {
  LayerKind kind = LayerKind::none;
  std::optional<LayerCache> cache;
};

struct Model {
  std::string architecture;
  std::vector<Layer> layers;
  // For each quantity that the model has, its value at every layer: null where it does not apply.
  std::map<std::string, std::vector<Value>, std::less<>> hparams;

  bool has_cache() const;
  // Appends a layer, at which each of the model's quantities has the value that `value_of` gives.
  void add_layer(Layer layer, const std::function<Value(std::string_view quantity)>& value_of);
};

// The value that all layers share, leaving out nulls, or empty if they differ.
std::optional<Value> common_value(const std::vector<Value>& by_layer);

}  // namespace kvcontract
