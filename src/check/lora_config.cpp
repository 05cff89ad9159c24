#include "check/lora_config.h"

#include <algorithm>

#include "core/lists.h"
#include "core/text.h"
#include "readers/table.h"

namespace kvcontract {
namespace {

// Those that are read here or in adapter.cpp, and those that change no tensor.
constexpr std::string_view known_keys[] = {"alpha_pattern",
                                           "auto_mapping",
                                           "base_model_name_or_path",
                                           "exclude_modules",
                                           "fan_in_fan_out",
                                           "inference_mode",
                                           "init_lora_weights",
                                           "layers_to_transform",
                                           "loftq_config",
                                           "lora_alpha",
                                           "lora_dropout",
                                           "megatron_core",
                                           "modules_to_save",
                                           "peft_version",
                                           "qalora_group_size",
                                           "r",
                                           "rank_pattern",
                                           "revision",
                                           "target_modules",
                                           "use_dora",
                                           "use_rslora"};

// PEFT writes null for a list that is not given.
Value::List items_at(const Value& config, std::string_view key, Value::Type item_type) {
  return config[key].is_nothing() ? Value::List() : Table(config).items(key, item_type);
}

// The first number between dots.
Value layer_of(const std::string& module) {
  for (const std::string_view word : split(module, '.')) {
    if (const auto number = parse_integer(word)) return *number;
  }
  return {};
}

}  // namespace

LoraConfig::Modules::Modules(const Value& config, std::string_view key) {
  const Value& stated = config[key];
  if (stated.is(Value::Type::text)) {
    pattern = NamePattern::required(stated.text(), stated);
    return;
  }
  for (const Value& end : items_at(config, key, Value::Type::text)) ends.push_back(end.text());
}

bool LoraConfig::Modules::has(const std::string& module) const {
  return pattern ? pattern->matches_whole(module) : std::ranges::any_of(ends, [&](const auto& end) {
    return module == end || module.ends_with('.' + end);
  });
}

LoraConfig::LoraConfig(const Value& config)
    : targets_(config, "target_modules"),
      excluded_(config, "exclude_modules"),
      is_all_linear_(in_lower_case(config["target_modules"].plain()) == "all-linear"),
      layers_(items_at(config, "layers_to_transform", Value::Type::integer)),
      rank_(config["r"].is_known() ? require_type(config["r"], Value::Type::integer) : Value(8)) {
  for (const Value& name : items_at(config, "modules_to_save", Value::Type::text))
    saved_.push_back(name.text());
  if (config["rank_pattern"].is_nothing()) return;
  // The first that matches counts, in the order of the file.
  for (const auto& [text, rank] : Table(config).members("rank_pattern")) {
    other_ranks_.emplace_back(NamePattern::required("(.*\\.)?(" + text + ')', rank),
                              require_type(rank, Value::Type::integer));
  }
}

Value LoraConfig::unmodelled_key(const Value& config) {
  const Value::Map plain{{"peft_type", "LORA"}, {"task_type", "CAUSAL_LM"}, {"bias", "none"}};
  for (const auto& [key, value] : require_type(config, Value::Type::map).map()) {
    const bool is_plain = plain.contains(key) && plain.at(key) == value;
    if (truth_of(value) != false && !is_plain && !contains(known_keys, key)) return value;
  }
  return {};
}

bool LoraConfig::adapts(const std::string& module, bool is_inner_linear) const {
  if (excluded_.has(module) || saves_whole(module)) return false;
  if (is_all_linear_) return is_inner_linear;
  const bool is_named_whole = targets_.pattern || contains(targets_.ends, module);
  return targets_.has(module) &&
         (is_named_whole || layers_.empty() || contains(layers_, layer_of(module)));
}

bool LoraConfig::saves_whole(const std::string& module) const {
  return std::ranges::any_of(saved_, [&](const std::string& name) {
    return (module + '.').find(name + '.') != std::string::npos;
  });
}

const Value& LoraConfig::rank_of(const std::string& module) const {
  for (const auto& [pattern, rank] : other_ranks_) {
    if (pattern.matches_whole(module)) return rank;
  }
  return rank_;
}

}  // namespace kvcontract
