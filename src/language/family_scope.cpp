#include "language/family_scope.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/lists.h"
#include "core/quantity.h"

namespace kvcontract {
namespace {

bool describes_attention(std::string_view quantity) {
  return quantity.starts_with("attention_") || quantity.starts_with("rope_") ||
         quantity == "key_length" || quantity == "value_length" || quantity == "kv_lora_rank";
}

bool has_window(LayerKind kind) { return kind == LayerKind::sliding || kind == LayerKind::chunked; }

}  // namespace

Value FamilyScope::compute(std::string_view name) {
  if (name == "keys") return file_.keys;
  if (name == "file") return file_.file;
  if (name == "unedited_file") return file_.document->keys;
  if (name == "architecture") return file_.architecture;
  if (name == "family") return file_.family_name;
  if (const auto other = file_.companions.find(name); other != file_.companions.end()) {
    return other->second;
  }
  if (is_model_quantity(name) && settings_[name].is_known()) {
    return evaluation().read(settings_, std::string(name));
  }
  return Scope::compute(name);
}

Value FamilyScope::read_key(const std::string& name) {
  const auto by_layer = file_.layer_keys.find(name);
  if (by_layer != file_.layer_keys.end()) {
    const auto own = by_layer->second.find(get("layer").plain());
    if (own != by_layer->second.end()) return evaluation().read(own->second, name);
  }
  return evaluation().read(file_.keys, name);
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
    for (const Key& key : trace.keys) {
      if (missing.quantities.empty() && key.stated().is_nothing())
        missing.keys.push_back(key.origin().key);
    }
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

Layer FamilyScope::layer() {
  const LayerKind kind = *layer_kind();
  if (!stores_cache(kind)) return {.kind = kind};
  const auto count = [&](std::string_view name) { return get(name).integer(); };
  const Size window = has_window(kind) ? count("sliding_window") : Size();
  if (truth_of(get("latent")) != false) {
    return {kind, LayerCache{1, count("kv_lora_rank") + count("rope_dimension_count"), 0, window}};
  }
  return {kind, LayerCache{count("attention_head_count_kv"), count("key_length"),
                           count("value_length"), window}};
}

Model FamilyScope::model() {
  Model model{.architecture = file_.architecture.is_nothing() ? "" : file_.architecture.plain()};
  const std::int64_t layer_count = get("block_count").integer();
  for (std::int64_t index = 0; index < layer_count; ++index) {
    const Evaluation::Bound bound(evaluation(), "layer", index);
    model.add_layer(layer(), [&](std::string_view name) { return quantity(name); });
  }
  return model;
}

}  // namespace kvcontract
