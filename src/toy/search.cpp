#include "toy/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "check/compare.h"
#include "core/checked.h"
#include "core/quantity.h"
#include "toy/blind_spots.h"
#include "toy/recipe.h"
#include "toy/rewrite.h"
#include "toy/size_keys.h"

namespace kvcontract {
namespace {

constexpr std::int64_t fewest_layers = 4;  // which leaves 3 to the KV heads
constexpr std::int64_t most_layers_tried = 128;
constexpr std::size_t layer_counts_kept = 6;
constexpr int most_rounds = 8;

const std::string kv_heads_name = "attention_head_count_kv";
const std::string query_heads_name = "attention_head_count";

// What is wrong with a draft, the worst first.
struct Flaws {
  bool unreadable = false;
  int unmet_settings = 0;
  bool other_kinds = false;  // of layer than the source has
  int errors = 0;
  int unmet_needs = 0;
  int hidden_confusions = 0;
  int flattened = 0;  // sizes that no longer vary by layer
  int warnings = 0;
  int coincidences = 0;

  auto operator<=>(const Flaws&) const = default;
};

// One thing to choose. Query heads are chosen for each KV head, and the embedding for each query
// head, so that a change of one size keeps the others whole.
struct Dial {
  SizeKeys size;
  std::vector<std::int64_t> values;  // the best first
  std::size_t as_in_source = 0;
  bool is_relative = false;
};

using Positions = std::vector<std::size_t>;  // of each dial

class ToySearch {
 public:
  ToySearch(const Deployment& source, const Dialect& dialect, const Value::Map& wanted,
            const Deploy& deploy)
      : model_(source.models[0].file), dialect_(dialect), wanted_(wanted), deploy_(deploy) {
    source_ = profile_of(Resolved(source));
    for (const Value::Map& layer : source_.layers) source_sizes_.insert(layer.begin(), layer.end());
    std::vector<SizeKeys> sizes = find_size_keys(model_);
    // These have a value in the toy even if no key states it.
    for (const char* quantity : {"key_length", "block_count"}) {
      if (std::none_of(sizes.begin(), sizes.end(),
                       [&](const SizeKeys& size) { return size.quantity == quantity; })) {
        sizes.push_back({.quantity = quantity, .stated = source_sizes_[quantity]});
      }
    }
    has_kv_key_ = std::any_of(sizes.begin(), sizes.end(),
                              [](const SizeKeys& size) { return size.quantity == kv_heads_name; });
    for (SizeKeys& size : sizes) dials_.push_back(dial_for(std::move(size)));
    // The layers go last, so that the heads have the first pick of the small numbers.
    std::stable_partition(dials_.begin(), dials_.end(),
                          [](const Dial& dial) { return dial.size.quantity != "block_count"; });
    if (!wanted_.contains("block_count")) keep_layer_counts();
  }

  Value search() {
    Positions best(dials_.size());
    Flaws flaws = descend(best);
    // A rule may need several sizes to change at once, which the source has done already.
    if (flaws.unreadable || flaws.unmet_settings + flaws.errors + flaws.warnings > 0) {
      Positions other = source_positions();
      if (descend(other) < flaws) best = other;
    }
    Value keys = draft(best);
    const Deployment deployment = deploy_(keys);
    const Resolved resolved(deployment);
    if (!resolved.model()) refuse("this config cannot be made smaller");
    const SizeProfile profile = profile_of(resolved);
    for (const auto& [quantity, value] : wanted_) {
      if (!holds_setting(profile, quantity))
        refuse_at(value, fmt::format("no toy of this model can have this {}", quantity));
    }
    if (profile.kinds != source_.kinds && !wanted_.contains("block_count"))
      refuse("no toy keeps every kind of layer of this model");
    return keys;
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    throw InputError({.file = model_.document->path}, cause);
  }

  // In the first layer that has it; 1 if none has.
  std::int64_t source_size(const std::string& quantity) const {
    const auto found = source_sizes_.find(quantity);
    return found != source_sizes_.end() ? whole_number(found->second).value_or(1) : 1;
  }

  Dial dial_for(SizeKeys size) const {
    const std::string quantity = size.quantity;
    std::int64_t stated = whole_number(size.stated).value_or(0);
    Dial dial{std::move(size)};
    if (const auto wanted = wanted_.find(quantity); wanted != wanted_.end()) {
      const std::int64_t value = whole_number(wanted->second).value_or(1);
      dial.values = {value};
      if (dial.size.is_direct) return dial;
      dial.values.insert(dial.values.end(), {2 * value, value / 2});
      for (const Value& part : recipe().file["values"]["rope_dimension_count"].list())
        dial.values.push_back(value - part.integer());
      return dial;
    }
    const std::int64_t shards = source_size("tensor_parallel");
    const bool is_sharded = quantity == kv_heads_name || quantity == "feed_forward_length";
    for (const Value& value :
         Table(recipe().file["values"]).items(quantity, Value::Type::integer)) {
      dial.values.push_back(value.integer() * (is_sharded && dial.size.is_direct ? shards : 1));
    }
    if (quantity == kv_heads_name) dial.values.push_back(1);
    if (quantity == "context_length" && source_sizes_.contains("max_seq_len"))
      dial.values.push_back(source_size("max_seq_len"));
    if (quantity == query_heads_name && dial.size.is_direct) {
      dial.is_relative = true;
      stated = ceil_div(stated, has_kv_key_ ? *source_.values_of(kv_heads_name).rbegin() : shards);
    } else if (quantity == "embedding_length") {
      dial.is_relative = true;
      stated = stated / source_size(query_heads_name) - source_size("key_length");
    }
    dial.as_in_source = dial.values.size();
    dial.values.push_back(dial.is_relative || stated > 0 ? stated : dial.values[0]);
    return dial;
  }

  Positions source_positions() const {
    Positions positions;
    for (const Dial& dial : dials_) positions.push_back(dial.as_in_source);
    return positions;
  }

  // Lists the first few counts at which the toy has every kind of layer.
  void keep_layer_counts() {
    Dial& dial = dials_.back();
    const std::int64_t stated = dial.values.back();
    const std::int64_t stages = source_size("pipeline_parallel");
    const std::int64_t first =
        std::max({fewest_layers, 2 * stages,
                  layers_showing_every_type(model_.keys, source_size("block_count"))});
    std::vector<std::int64_t> kept;
    for (std::int64_t count = ceil_div(first, stages) * stages;
         count < first + most_layers_tried && kept.size() < layer_counts_kept; count += stages) {
      dial.values = {count};
      const Flaws flaws = flaws_of(source_positions(), false);
      const bool keeps_sizes = flaws.flattened == 0 || count >= stated;
      if (!flaws.unreadable && !flaws.other_kinds && keeps_sizes) kept.push_back(count);
    }
    if (kept.empty()) kept.push_back(stated);
    dial.values = kept;
  }

  // The value of each dial's keys.
  std::vector<std::int64_t> sizes_at(const Positions& positions) const {
    std::vector<std::int64_t> sizes;
    std::int64_t kv_heads = has_kv_key_ ? 1 : source_size("tensor_parallel");
    for (std::size_t index = 0; index < dials_.size(); ++index) {
      sizes.push_back(dials_[index].values[positions[index]]);
      if (dials_[index].size.quantity == kv_heads_name) kv_heads = std::lcm(kv_heads, sizes.back());
    }
    const auto first = [&](const std::string& quantity) {
      const auto dial = std::find_if(dials_.begin(), dials_.end(), [&](const Dial& each) {
        return each.size.quantity == quantity;
      });
      return dial != dials_.end() ? sizes[dial - dials_.begin()] : kv_heads;
    };
    for (const std::string& quantity : {query_heads_name, std::string("embedding_length")}) {
      for (std::size_t index = 0; index < dials_.size(); ++index) {
        if (!dials_[index].is_relative || dials_[index].size.quantity != quantity) continue;
        std::int64_t& size = sizes[index];
        size = quantity == query_heads_name
                   ? size * kv_heads
                   : first(query_heads_name) * (size + first("key_length"));
      }
    }
    return sizes;
  }

  Value draft(const Positions& positions) const {
    const std::vector<std::int64_t> sizes = sizes_at(positions);
    std::vector<Patch> patches;
    for (std::size_t index = 0; index < dials_.size(); ++index) {
      for (const Key& key : dials_[index].size.keys) patches.push_back({key, sizes[index]});
    }
    const Value keys = resized(model_, dialect_, patches, source_size("block_count"), sizes.back());
    const Deployment deployment = deploy_(keys);
    const Resolved resolved(deployment);
    FamilyScope& model = resolved.families()[0];
    Value::Map first_sizes = source_sizes_;
    const Evaluation::Bound bound(model.evaluation(), "layer",
                                  std::min(source_.first_attending_layer, sizes.back() - 1));
    for (const Quantity& quantity : quantities()) {
      if (is_model_quantity(quantity.name))
        first_sizes[std::string(quantity.name)] = model.get(quantity.name);
    }
    return fitted_to(keys, patches, source_sizes_, first_sizes);
  }

  bool holds_setting(const SizeProfile& profile, const std::string& quantity) const {
    const auto wanted = whole_number(wanted_.at(quantity));
    return wanted && profile.values_of(quantity) == std::set{*wanted};
  }

  Flaws flaws_of(const Positions& positions, bool with_rules = true) const {
    try {
      const Deployment deployment = deploy_(draft(positions));
      const Resolved resolved(deployment);
      if (!resolved.model()) return {.unreadable = true};
      const SizeProfile profile = profile_of(resolved);
      Flaws flaws{.other_kinds = profile.kinds != source_.kinds};
      for (const Dial& dial : dials_) {
        const std::string& quantity = dial.size.quantity;
        const bool varies = source_.values_of(quantity).size() > 1 && !wanted_.contains(quantity);
        flaws.flattened += static_cast<int>(varies && profile.values_of(quantity).size() < 2);
      }
      if (!with_rules) return flaws;
      for (const auto& [quantity, value] : wanted_)
        flaws.unmet_settings += static_cast<int>(!holds_setting(profile, quantity));
      for (const Expression& need : recipe().needs) {
        const auto breaks = [&](const Value::Map& layer) {
          return evaluate_with(layer, need) == false;
        };
        flaws.unmet_needs +=
            static_cast<int>(std::any_of(profile.layers.begin(), profile.layers.end(), breaks));
      }
      const Comparisons comparisons = compare(resolved).comparisons;
      for (const Comparison* broken : comparisons.mismatches()) {
        flaws.errors += static_cast<int>(broken->mismatch->finding.severity < Severity::warning);
        flaws.warnings += static_cast<int>(broken->mismatch->finding.severity == Severity::warning);
      }
      const BlindSpots spots = blind_spots_of(profile);
      flaws.hidden_confusions = static_cast<int>(spots.confusions.size());
      flaws.coincidences = spots.coincidences;
      return flaws;
    } catch (const InputError&) {
      return {.unreadable = true};
    }
  }

  Flaws descend(Positions& positions) const {
    Flaws least = flaws_of(positions);
    for (int round = 0; round < most_rounds; ++round) {
      const Positions before = positions;
      for (std::size_t dial = 0; dial < dials_.size(); ++dial) {
        Positions trial = positions;
        for (trial[dial] = 0; trial[dial] < dials_[dial].values.size(); ++trial[dial]) {
          const Flaws flaws = trial == positions ? least : flaws_of(trial);
          if (std::tie(flaws, trial) >= std::tie(least, positions)) continue;
          least = flaws;
          positions = trial;
        }
      }
      if (positions == before) break;
    }
    return least;
  }

  const RecognisedModel& model_;
  const Dialect& dialect_;
  const Value::Map& wanted_;
  const Deploy& deploy_;
  SizeProfile source_;
  Value::Map source_sizes_;
  bool has_kv_key_ = false;
  std::vector<Dial> dials_;  // the last is for the layers
};

}  // namespace

Value search_for_toy(const Deployment& source, const Dialect& dialect, const Value::Map& wanted,
                     const Deploy& deploy) {
  return ToySearch(source, dialect, wanted, deploy).search();
}

}  // namespace kvcontract
