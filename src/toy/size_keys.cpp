#include "toy/size_keys.h"

#include <algorithm>

#include "core/error.h"
#include "core/lists.h"
#include "language/family_scope.h"

namespace kvcontract {
namespace {

// Each comes before those that families derive from it, and so has first claim on a key.
constexpr const char* sized_quantities[] = {"block_count",
                                            "embedding_length",
                                            "vocab_size",
                                            "context_length",
                                            "feed_forward_length",
                                            "attention_head_count",
                                            "attention_head_count_kv",
                                            "key_length",
                                            "value_length",
                                            "rope_dimension_count",
                                            "kv_lora_rank",
                                            "sliding_window"};

constexpr std::size_t most_sizes_of_a_quantity = 2;

// A key that a quantity read at some layer.
struct Reading {
  std::string quantity;
  std::int64_t layer = 0;
  Value value;
  Key key;
};

class SizeKeyFinder {
 public:
  explicit SizeKeyFinder(const RecognisedModel& model)
      : model_(model), scope_(evaluation_, model, Value::Map()) {}

  std::vector<SizeKeys> find() {
    const std::vector<Reading> readings = all_readings();
    // A key is added only for a size that none states, as `head_dim` is to a Llama's config.
    for (const bool stated : {true, false}) {
      for (const bool direct : {true, false}) {
        for (const Reading& reading : readings) {
          if (reading.key.stated().is_nothing() != stated && (stated || direct))
            consider(reading, direct);
        }
      }
    }
    return std::move(found_);
  }

 private:
  std::vector<Reading> all_readings() {
    std::vector<Reading> readings;
    const std::int64_t layer_count = scope_.get("block_count").integer();
    for (const char* quantity : sized_quantities) {
      for (std::int64_t layer = 0; layer < layer_count; ++layer) {
        const Evaluation::Bound bound(evaluation_, "layer", layer);
        const Evaluation::Tracer trace(evaluation_);
        const Value value = scope_.quantity(quantity);
        if (value.is_nothing() || value == 0) continue;
        for (const Key& key : trace.keys) {
          if (key.stated().is_nothing() || whole_number(key.stated()) > 0)
            readings.push_back({quantity, layer, value, key});
        }
      }
    }
    return readings;
  }

  // What the quantity becomes. Absent if the key decides the kind of the layer, or cannot be this.
  Value with_key_at(const Reading& reading, std::int64_t trial) {
    const Evaluation::Bound before(evaluation_, "layer", reading.layer);
    Evaluation evaluation({{reading.key, trial}});
    FamilyScope scope(evaluation, model_, Value::Map());
    const Evaluation::Bound after(evaluation, "layer", reading.layer);
    try {
      const bool is_count = reading.quantity == "block_count";
      return is_count || scope.layer_kind() == scope_.layer_kind()
                 ? scope.quantity(reading.quantity)
                 : Value();
    } catch (const InputError&) {
      return {};
    }
  }

  void consider(const Reading& reading, bool direct) {
    std::vector<SizeKeys*> own;
    for (SizeKeys& size : found_) {
      if (contains(size.keys, reading.key)) return;
      if (size.quantity == reading.quantity) own.push_back(&size);
    }
    const auto stated = whole_number(reading.key.stated());
    // A share of a head that is written as 1 is no size.
    if (!direct && reading.quantity == "rope_dimension_count") return;
    if (!stated && !own.empty()) return;

    const std::int64_t base = stated.value_or(whole_number(reading.value).value_or(1));
    const std::int64_t trial = base > 2 ? base - 2 : base + 2;
    const Value changed = with_key_at(reading, trial);
    if (!changed.is(Value::Type::integer) || (direct ? changed != trial : changed == reading.value))
      return;

    const auto same = std::find_if(own.begin(), own.end(),
                                   [&](const SizeKeys* size) { return size->stated == base; });
    if (same != own.end() || own.size() == most_sizes_of_a_quantity) {
      (same != own.end() ? *same : own.back())->keys.push_back(reading.key);
    } else {
      found_.push_back(
          {reading.quantity, {reading.key}, stated ? Value(base) : reading.value, direct});
    }
  }

  const RecognisedModel& model_;
  Evaluation evaluation_;
  FamilyScope scope_;
  std::vector<SizeKeys> found_;
};

}  // namespace

std::vector<SizeKeys> find_size_keys(const RecognisedModel& model) {
  return SizeKeyFinder(model).find();
}

}  // namespace kvcontract
