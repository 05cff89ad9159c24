#include "toy/blind_spots.h"

#include <fmt/core.h>

#include <map>

#include "check/mistakes.h"
#include "core/lists.h"
#include "core/quantity.h"
#include "core/text.h"
#include "toy/recipe.h"

namespace kvcontract {
namespace {

// The value that both sides have in the first layer. Absent if any layer tells them apart.
Value hiding_value(const Confusion& confusion, const SizeProfile& profile) {
  Value first;
  for (const Value::Map& layer : profile.layers) {
    const auto right = layer.find(confusion.quantity);
    const Value wrong = evaluate_with(layer, confusion.used);
    if (right == layer.end() || !wrong.is(Value::Type::integer)) continue;
    if (wrong != right->second) return {};
    if (!first.is_known()) first = wrong;
  }
  return first;
}

// For each value, the quantities and expressions that have it in some layer.
std::map<std::int64_t, std::set<std::string>> sizes_by_value(const SizeProfile& profile) {
  std::map<std::int64_t, std::set<std::string>> sizes;
  for (const Value::Map& layer : profile.layers) {
    const auto add = [&](const Expression& size) {
      const Value value = evaluate_with(layer, size);
      if (value.is(Value::Type::integer)) sizes[value.integer()].emplace(size.text());
    };
    for (const auto& [name, value] : layer) {
      if (is_model_quantity(name)) sizes[value.integer()].insert(name);
    }
    for (const Expression& size : recipe().distinct) add(size);
    for (const Confusion& confusion : known_confusions()) add(confusion.used);
  }
  return sizes;
}

}  // namespace

std::set<std::int64_t> SizeProfile::values_of(std::string_view quantity) const {
  std::set<std::int64_t> values;
  for (const Value::Map& layer : layers) {
    if (const auto found = layer.find(quantity); found != layer.end())
      values.insert(found->second.integer());
  }
  return values;
}

SizeProfile profile_of(const Resolved& resolved) {
  const std::vector<Layer>& layers = resolved.model()->layers;
  std::vector<Value::Map> sizes = resolved.quantities_by_layer();
  SizeProfile profile;
  for (std::size_t index = 0; index < layers.size(); ++index) {
    profile.kinds.insert(layers[index].kind);
    if (!attends(layers[index].kind)) continue;
    if (profile.layers.empty()) profile.first_attending_layer = static_cast<std::int64_t>(index);
    std::erase_if(sizes[index], [](const auto& entry) {
      return find_quantity(entry.first)->type != Quantity::Type::count;
    });
    add_once(profile.layers, sizes[index]);
  }
  return profile;
}

BlindSpots blind_spots_of(const SizeProfile& profile) {
  BlindSpots spots;
  std::set<std::string> said;  // to equal another quantity
  for (const Confusion& confusion : known_confusions()) {
    const Value value = confusion.hidden_by.empty() ? Value() : hiding_value(confusion, profile);
    if (!value.is_known()) continue;
    spots.confusions.push_back(fmt::format("{} hide {} in place of {} (both are {})",
                                           confusion.hidden_by, confusion.used.text(),
                                           confusion.quantity, value.integer()));
    if (find_quantity(confusion.used.text()) != nullptr) said.insert(confusion.quantity);
  }
  for (const auto& [value, sizes] : sizes_by_value(profile)) {
    spots.coincidences += static_cast<int>(sizes.size()) - 1;
    std::vector<std::string> names;
    for (const std::string& size : sizes) {
      if (find_quantity(size) != nullptr && !said.contains(size)) names.push_back(size);
    }
    if (value == 1 || names.size() < 2) continue;
    spots.equal_sizes.push_back(fmt::format("{} are {} {}, so one can stand for another",
                                            listed(names), names.size() == 2 ? "both" : "all",
                                            value));
  }
  return spots;
}

}  // namespace kvcontract
