#include "language/runtime_scope.h"

#include "core/quantity.h"
#include "language/gpus.h"

namespace kvcontract {
namespace {

bool is_flags(const FileKind& kind) { return kind.format == "flags"; }
bool is_observed(const FileKind& kind) { return kind.observed; }
bool is_setting_file(const FileKind& kind) { return !is_flags(kind) && !kind.observed; }

}  // namespace

void RuntimeScope::add_statements(std::string_view quantity, bool (*wanted)(const FileKind&),
                                  std::vector<Statement>& statements) {
  for (const FileKind& kind : contract().files) {
    if (!wanted(kind)) continue;
    const auto file = files_.find(kind.name);
    if (file == files_.end()) continue;
    const auto read = kind.reads.find(quantity);
    if (read == kind.reads.end()) continue;
    const Document* document = file->second.document;
    const std::string source = document != nullptr ? document->path : "the runtime's flags";

    const Evaluation::Tracer trace(evaluation());
    const Local keys{"keys", file->second.keys};
    Value value = evaluate(read->second, &keys);
    if (value.is_nothing()) continue;
    if (value.origin() == nullptr) value = value.from(Origin{.rule = "implied by " + source});
    if (const Quantity* shared = find_quantity(quantity)) value = shared->accept(value);
    statements.push_back({value, trace, source});
  }
}

std::vector<Statement> RuntimeScope::statements(std::string_view quantity) {
  std::vector<Statement> all;
  const bool from_model = model_ != nullptr && is_model_quantity(quantity);
  if (!settings_[quantity].is_known()) {
    add_statements(quantity, is_flags, all);
    if (all.empty()) add_statements(quantity, is_setting_file, all);
  } else if (!from_model) {  // else the model takes the setting, and derives others from it
    const Evaluation::Tracer trace(evaluation());
    const Value value = evaluation().read(settings_, std::string(quantity));
    all.push_back({value, trace, "--set"});
  }
  if (from_model) {
    const Evaluation::Tracer trace(evaluation());
    const Value value = model_->quantity(quantity);
    all.push_back({value, trace, model_->file().document->path});
  }
  return all;
}

Value RuntimeScope::resolve(std::string_view quantity) {
  std::vector<Statement> all = statements(quantity);
  if (all.empty()) add_statements(quantity, is_observed, all);
  if (!all.empty()) {
    evaluation().trace().add(all[0].trace);
    return all[0].value;
  }
  const Value fallback = Scope::compute(quantity);
  return fallback.is(Value::Type::absent) ? Value::unknown() : fallback;
}

Value RuntimeScope::cache_layers() {
  const Value count = model_ != nullptr ? model_->get("block_count") : get("block_count");
  if (!count.is(Value::Type::integer)) return Value::unknown();
  Value::List layers;
  for (std::int64_t layer = 0; layer < count.integer(); ++layer) {
    const Evaluation::Bound bound(evaluation(), "layer", layer);
    const auto kind = model_ != nullptr ? model_->layer_kind() : LayerKind::full;
    if (!kind) return Value::unknown();
    if (stores_cache(*kind)) layers.emplace_back(layer);
  }
  return layers;
}

Value RuntimeScope::device() {
  evaluation().trace().reads_device = true;
  // With no GPU named, a rule does not wait for one.
  const auto quantities = evaluation().trace().quantities;
  if (const Value name = get("gpu"); name.has_content()) return gpu_named(name);
  evaluation().trace().quantities = quantities;
  const Value generation = get("generation");
  return generation.has_content() ? gpu_of_generation(generation) : Value::unknown();
}

Value RuntimeScope::compute(std::string_view name) {
  constexpr std::string_view model_prefix = "model.";
  if (name.starts_with(model_prefix)) {
    name.remove_prefix(model_prefix.size());
    if (model_ == nullptr) return Value::unknown();
    return is_model_quantity(name) ? model_->quantity(name) : model_->get(name);
  }
  if (name == "model") return model_ != nullptr;
  if (name == "release") return contract().release;
  if (name == "cache_layers") return cache_layers();
  if (const auto file = files_.find(name); file != files_.end()) return file->second.keys;
  if (computes_quantity()) return resolve(name);
  if (const auto own = contract().definitions.find(name); own != contract().definitions.end())
    return evaluate(own->second);
  if (name == "device") return device();
  if (supplier_) return supplier_(name);
  return name == "weight_tensors" ? Value::unknown() : Value();
}

}  // namespace kvcontract
