#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/dtype.h"
#include "core/mask.h"
#include "core/value.h"

namespace kvcontract {

enum class LayerKind {
  full,       // attends to every token
  sliding,    // attends to the newest tokens
  chunked,    // attends within chunks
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

// The K and V of each token, before sharding. A latent layer is one head whose key is the cached
// width and whose value has no channels.
struct TokenStore {
  std::int64_t kv_heads = 0;
  std::int64_t key_length = 0;
  std::int64_t value_length = 0;
  Mask mask;

  bool is_latent() const { return value_length == 0; }
  std::int64_t elements_per_token() const { return kv_heads * (key_length + value_length); }
  bool operator==(const TokenStore&) const = default;
};

// Anything else that a layer keeps for a sequence: some number of entries of one shape.
struct TensorStore {
  enum class Kind {
    state,       // one entry, whatever the context
    index,       // the keys by which sparse attention picks its tokens
    compressed,  // K and V in which one entry stands for several tokens
    cross,       // the K and V of an encoder's tokens
  };

  Kind kind = Kind::state;
  std::string name;
  std::vector<std::int64_t> shape;  // of one entry, before sharding; its product does not overflow
  std::string dtype;                // empty if the model leaves it to the runtime
  std::int64_t ratio = 1;           // tokens to an entry
  // Of a cross store. If the model sets no limit, they are taken to be as many as the context's.
  std::optional<std::int64_t> encoder_tokens;
  bool is_split = false;  // tensor shards each keep a part, and not a copy

  std::int64_t entry_elements() const;
  bool grows_with_context() const { return kind == Kind::index || kind == Kind::compressed; }
  // For one sequence on one of `shards`. Empty on overflow, or if it needs a context and has none.
  std::optional<std::int64_t> bytes(const Dtype& stored_as,
                                    std::optional<std::int64_t> context_tokens,
                                    std::int64_t shards = 1) const;
  bool operator==(const TensorStore&) const = default;
};

// In the order of TensorStore::Kind.
inline constexpr std::array<std::string_view, 4> store_kind_names{"state", "index", "compressed",
                                                                  "cross"};
std::string_view to_string(TensorStore::Kind kind);

// The layer reads the K and V of another, and keeps none.
struct SharedStore {
  std::int64_t layer = 0;

  bool operator==(const SharedStore&) const = default;
};

using Store = std::variant<TokenStore, TensorStore, SharedStore>;

struct Layer {
  LayerKind kind = LayerKind::none;
  std::vector<Store> stores;

  const TokenStore* cache() const;  // null if it has none
  bool operator==(const Layer&) const = default;
};

struct Model {
  std::string architecture;
  std::vector<Layer> layers;
  // For each quantity that the model has, its value at every layer: null where it does not apply.
  std::map<std::string, std::vector<Value>, std::less<>> hparams;

  bool has_cache() const;  // of K and V

  // Appends a layer, at which each of the model's quantities has the value that `value_of` gives.
  void add_layer(Layer layer, const std::function<Value(std::string_view quantity)>& value_of);
  // Makes its one layer into so many.
  void repeat_layer(std::size_t count);
};

// The value that all layers share, leaving out nulls, or empty if they differ.
std::optional<Value> common_value(const std::vector<Value>& by_layer);

}  // namespace kvcontract
