#include "language/family_scope.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/lists.h"
#include "core/quantity.h"
#include "core/text.h"

namespace kvcontract {
namespace {

bool describes_attention(std::string_view quantity) {
  return quantity.starts_with("attention_") || quantity.starts_with("rope_") ||
         quantity == "key_length" || quantity == "value_length" || quantity == "kv_lora_rank";
}

bool has_window(LayerKind kind) { return kind == LayerKind::sliding || kind == LayerKind::chunked; }

Mask layer_mask(LayerKind kind, std::int64_t tokens) {
  if (kind == LayerKind::sliding) return Mask::window(tokens);
  return kind == LayerKind::chunked ? Mask::chunk(tokens) : Mask::causal();
}

std::vector<std::string> unstated_keys(const Trace& trace) {
  std::vector<std::string> keys;
  for (const Key& key : trace.keys) {
    if (key.stated().is_nothing()) keys.push_back(key.origin().key);
  }
  return keys;
}

}  // namespace

Value FamilyScope::compute(std::string_view name) {
  if (name == "keys") return file_.keys;
  if (name == "file") return file_.file;
  if (name == "unedited_file") return file_.document->keys;
  if (name == "architecture") return file_.architecture;
  if (name == "family") return file_.family_name;
  if (name == "stores" && !contract().definitions.contains(name)) return stores_by_name();
  if (const auto other = file_.companions.find(name); other != file_.companions.end()) {
    return other->second;
  }
  if (computes_quantity() && is_model_quantity(name) && settings_[name].is_known()) {
    return evaluation().read(settings_, std::string(name));
  }
  return Scope::compute(name);
}

Value FamilyScope::read_key(std::string_view name) {
  const auto by_layer = file_.layer_keys.find(name);
  if (by_layer != file_.layer_keys.end()) {
    const auto own = by_layer->second.find(get("layer").plain());
    if (own != by_layer->second.end()) return evaluation().read(own->second, std::string(name));
  }
  return evaluation().read(file_.keys, std::string(name));
}

std::optional<LayerKind> FamilyScope::layer_kind() {
  const Value name = get("layer_kind");
  if (!name.has_content()) return std::nullopt;
  if (const auto kind = parse_layer_kind(name.plain())) return kind;
  throw InputError(name.origin_or({.file = file_.document->path}),
                   fmt::format("{} is not a kind of layer that we know", name.literal()));
}

Value FamilyScope::quantity(std::string_view name) {
  if (describes_attention(name) || name == "sliding_window") {
    std::optional<LayerKind> kind;
    Trace used;
    {
      // Which layers attend is not what a size is made of.
      const Evaluation::Tracer apart(evaluation());
      kind = layer_kind();
      used.indices = apart.indices;
    }
    evaluation().trace().add(used);
    if (!kind) return Value::unknown();
    if (name == "sliding_window" ? !has_window(*kind) : !attends(*kind)) return Value::null();
  }
  Value value = get(name);
  const bool may_lack = name == "sliding_window" || name == "kv_lora_rank";
  return !value.is_nothing() ? value : may_lack ? Value::null() : Value::unknown();
}

const std::optional<FamilyScope::Missing>& FamilyScope::missing() {
  if (!missing_) missing_.emplace(find_missing());
  return *missing_;
}

std::optional<FamilyScope::Missing> FamilyScope::find_missing() {
  if (get("declines").is(Value::Type::text)) return Missing{.quantities = {"layer_kind"}};
  Missing missing;
  const auto need = [&](const std::string& name) {
    const Evaluation::Tracer trace(evaluation());
    const Value value = get(name);
    const bool listed = contains(missing.quantities, name);
    if (listed || value.has_content()) return;
    if (missing.quantities.empty()) missing.keys = unstated_keys(trace);
    missing.quantities.push_back(name);
  };
  need("block_count");
  for_each_case([&] {
    const auto kind = layer_kind();
    if (!kind && missing.quantities.empty()) need("layer_kind");
    if (kind && !stores_cache(*kind)) return;
    need("attention_head_count");
    if (kind && has_window(*kind)) need("sliding_window");
    if (truth_of(get("latent")) == false) {
      for (const char* name : {"attention_head_count_kv", "key_length", "value_length"}) need(name);
    } else {
      for (const char* name : {"kv_lora_rank", "rope_dimension_count"}) need(name);
    }
  });
  return missing.quantities.empty() ? std::nullopt : std::optional(missing);
}

TokenStore FamilyScope::token_store(LayerKind kind) {
  const auto count = [&](std::string_view name) { return get(name).integer(); };
  const Mask mask = layer_mask(kind, has_window(kind) ? count("sliding_window") : 0);
  if (truth_of(get("latent")) != false)
    return {1, count("kv_lora_rank") + count("rope_dimension_count"), 0, mask};
  return {count("attention_head_count_kv"), count("key_length"), count("value_length"), mask};
}

template <class Evaluate>
auto FamilyScope::require_stated(const std::string& what, Evaluate evaluate) {
  std::optional<Evaluation::Tracer> tracer(std::in_place, evaluation());
  auto result = evaluate();
  const Trace reads = static_cast<const Trace&>(*tracer);
  tracer.reset();
  evaluation().trace().add(reads);
  if (result) return *std::move(result);
  std::vector<std::string> keys = unstated_keys(reads);
  for (std::string& key : keys) key = fmt::format("`{}`", key);
  throw InputError({.file = file_.document->path},
                   fmt::format("we cannot tell {}{}", what,
                               keys.empty() ? "" : ", as the file lacks " + listed(keys)));
}

std::vector<TensorStore> FamilyScope::tensor_stores() {
  std::vector<TensorStore> stores;
  for (const DeclaredStore& declared : contract().stores) {
    const std::string store = fmt::format("the store `{}`", declared.name);
    if (!require_stated("which layers keep " + store, [&] { return holds(declared.when); }))
      continue;
    stores.push_back(
        require_stated("the size of " + store, [&] { return evaluate_store(*this, declared); }));
  }
  return stores;
}

Value FamilyScope::stores_by_name() {
  if (!contract().stores.empty() && !layer_kind()) return Value::unknown();
  Value::Map stores;
  for (const TensorStore& store : tensor_stores()) stores[store.name] = to_value(store);
  return stores;
}

SharedStore FamilyScope::shared_store() {
  const std::int64_t reader = get("layer").integer();
  const Value source = require_stated(fmt::format("whose cache layer {} reads", reader), [&] {
    const Value stated = get("shared_with");
    return stated.has_content() ? std::optional(stated) : std::nullopt;
  });
  const Size owner = whole_number(source);
  if (owner && *owner >= 0 && *owner < get("block_count").integer()) {
    const Evaluation::Bound bound(evaluation(), "layer", *owner);
    if (stores_cache(*layer_kind())) return {*owner};
  }
  throw InputError(source.origin_or({.file = file_.document->path}),
                   fmt::format("layer {} reads the cache of layer {}, which has none", reader,
                               source.literal()));
}

Layer FamilyScope::layer() {
  Layer layer{.kind = *layer_kind()};
  if (stores_cache(layer.kind)) layer.stores.emplace_back(token_store(layer.kind));
  if (layer.kind == LayerKind::shared && contract().definitions.contains("shared_with"))
    layer.stores.emplace_back(shared_store());
  for (TensorStore& store : tensor_stores()) layer.stores.emplace_back(std::move(store));
  return layer;
}

Model FamilyScope::model() {
  Model model{.architecture = file_.architecture.is_nothing() ? "" : file_.architecture.plain()};
  const std::int64_t layer_count = get("block_count").integer();
  for (std::int64_t index = 0; index < layer_count; ++index) {
    const Evaluation::Bound bound(evaluation(), "layer", index);
    model.add_layer(layer(), [&](std::string_view name) { return quantity(name); });
    // Most models' layers are all alike.
    if (index > 0 || bound.was_used()) continue;
    model.repeat_layer(layer_count);
    break;
  }
  return model;
}

}  // namespace kvcontract
