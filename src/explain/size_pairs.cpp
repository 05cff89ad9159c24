#include "explain/size_pairs.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/mistakes.h"
#include "core/quantity.h"
#include "language/shapes.h"

namespace kvcontract {
namespace {

constexpr const char* varying_quantities[] = {"attention_head_count_kv", "key_length",
                                              "value_length", "attention_head_count"};

std::string indexed(const LayerSizes& layers, const std::string& name, const Value& value) {
  const auto first = std::find_if(layers.begin(), layers.end(), [&](const Value::Map& layer) {
    return value_at(layer, name) == value;
  });
  return fmt::format("{}[{}]", name, first - layers.begin());
}

class PairMaker {
 public:
  PairMaker(const LayerSizes& layers, const std::vector<std::int64_t>& kind,
            std::int64_t tensor_parallel, std::vector<SizePair>& pairs)
      : layers_(layers), kind_(kind), layer_(layers[kind[0]], tensor_parallel), pairs_(pairs) {
    for (const NamedSize& size : known_sizes().sizes) {
      if (const auto right = layer_.product(size)) right_sizes_.emplace_back(&size, *right);
    }
  }

  // Another layer's sizes in place of this one's: each alone, and then all together.
  void add_other_layer(std::int64_t other) {
    Value::Map all;
    std::optional<KnownMistake> first;
    for (const std::string name : varying_quantities) {
      const Value right = value_at(layers_[kind_[0]], name);
      const Value wrong = value_at(layers_[other], name);
      if (right == wrong || !right.is_number() || !wrong.is_number()) continue;
      const KnownMistake mistake{
          name,
          wrong,
          {.used = indexed(layers_, name, wrong), .instead_of = indexed(layers_, name, right)},
          fmt::format("{} is {} in layer {}, and {} in layer {}", name, wrong.plain(), other,
                      right.plain(), kind_[0])};
      add(mistake, {{name, wrong}},
          "size each layer's cache and projections by that layer's own values");
      all[name] = wrong;
      if (!first) first = mistake;
    }
    if (all.size() > 1)
      add(*first, all, "size each layer's cache and projections by that layer's own values");
  }

  void add_confusions() {
    for (const KnownMistake& mistake : possible_mistakes(layer_.scope, true)) {
      const std::string fix =
          mistake.cause.factor.empty()
              ? fix_by_reading(mistake.quantity, value_at(layers_[kind_[0]], mistake.quantity))
              : fmt::format("divide {} by {} exactly once", mistake.quantity, mistake.cause.factor);
      add(mistake, {{mistake.quantity, mistake.wrong_value}}, fix);
      // Code that shards one kind of head wrongly usually does both, which shows where they are
      // fused.
      if (mistake.quantity != "attention_head_count_kv" || mistake.cause.factor.empty()) continue;
      const Size query_heads = whole_number(layer_.scope.get("attention_head_count"));
      const std::int64_t scaled = *query_heads * mistake.wrong_value.integer() /
                                  layer_.scope.get(mistake.quantity).integer();
      if (scaled < 1 || scaled > find_quantity("attention_head_count")->most) continue;
      add(mistake, {{mistake.quantity, mistake.wrong_value}, {"attention_head_count", scaled}},
          fix);
    }
  }

  void add_mixups() {
    Scope& scope = layer_.scope;
    for (const SizeRule& mixup : known_sizes().mixups) {
      if (scope.holds(mixup.when) != true) continue;
      const Size right = whole_number(scope.evaluate(mixup.first));
      const Size wrong = mixup.second ? whole_number(scope.evaluate(*mixup.second)) : Size();
      if (!(right > 0) || (mixup.second && (!(wrong > 0) || wrong == right))) continue;
      pairs_.push_back({.right = {{{.size = right}}},
                        .wrong = wrong ? Product{{{.size = wrong}}} : Product(),
                        .cause = mixup.cause,
                        .story = scope.render(mixup.story),
                        .fix = scope.render(mixup.fix),
                        .names = mixup.names,
                        .is_mixup = true,
                        .layers = kind_});
    }
  }

 private:
  void add(const KnownMistake& mistake, const Value::Map& wrong_values, const std::string& fix) {
    const Scope::Supposing supposing(layer_.scope, wrong_values);
    for (const auto& [size, right] : right_sizes_) {
      // The size may no longer be told apart from another, so its condition is not asked again.
      const Product wrong = shape_of(layer_.scope, size->form)[0];
      if (!(wrong.size() > 0) || right.size() == wrong.size()) continue;
      if (!mistake.cause.factor.empty() && wrong_values.size() > 1 && !size->is_fused) continue;
      pairs_.push_back({.right = right,
                        .wrong = wrong,
                        .cause = mistake.cause,
                        .story = mistake.story,
                        .fix = fix,
                        .names = size->names,
                        .per = size->per,
                        .needs_name = mistake.is_rare || size->needs_name,
                        .layers = kind_,
                        .quantity = mistake.quantity,
                        .wrong_value = mistake.wrong_value});
    }
  }

  const LayerSizes& layers_;
  const std::vector<std::int64_t>& kind_;
  LayerScope layer_;
  std::vector<std::pair<const NamedSize*, Product>> right_sizes_;
  std::vector<SizePair>& pairs_;
};

std::vector<SizePair> size_pairs(const LayerSizes& layers, std::int64_t tensor_parallel) {
  std::vector<SizePair> pairs;
  const auto kinds = layers_by_kind(layers);
  // Code that knows one kind of layer applies the first layer's sizes to the later ones.
  for (auto kind = kinds.rbegin(); kinds.size() > 1 && kind != kinds.rend(); ++kind) {
    PairMaker maker(layers, *kind, tensor_parallel, pairs);
    for (const auto& other : kinds) maker.add_other_layer(other[0]);
  }
  for (const auto& kind : kinds) {
    PairMaker maker(layers, kind, tensor_parallel, pairs);
    // A latent cache holds no heads, so a confusion among their sizes is the lesser suspect.
    const bool is_latent = layers[kind[0]].contains("kv_lora_rank");
    if (is_latent) maker.add_mixups();
    maker.add_confusions();
    if (!is_latent) maker.add_mixups();
  }
  return pairs;
}

}  // namespace

const std::vector<SizePair>& ModelSizes::pairs(std::int64_t tensor_parallel) {
  const auto [known, added] = pairs_.try_emplace(tensor_parallel);
  if (added) known->second = size_pairs(layers, tensor_parallel);
  return known->second;
}

std::string fix_by_reading(const std::string& quantity, const Value& value) {
  const bool has_key = value.origin() != nullptr && !value.origin()->key.empty();
  return fmt::format("make the code read {} = {} from the model, or try a newer release of it",
                     has_key ? '`' + value.origin()->key + '`' : quantity, value.plain());
}

std::vector<SizePair> pairs_against_model(const LayerSizes& layers, std::int64_t size) {
  std::vector<SizePair> pairs;
  const auto kinds = layers_by_kind(layers);
  if (kinds.size() != 1) return pairs;
  const Value::Map& stated = layers[kinds[0][0]];
  const Size heads = whole_number(value_at(stated, "attention_head_count"));
  const Size kv_heads = whole_number(value_at(stated, "attention_head_count_kv"));
  const Size channels = whole_number(value_at(stated, "key_length"));
  if (!heads || !kv_heads || !channels) return pairs;

  // The values that would give a projection, a fused one or a bare axis this size.
  const std::pair<const char*, std::int64_t> guesses[] = {
      {"attention_head_count_kv", size / *channels},
      {"attention_head_count_kv", (size / *channels - *heads) / 2},
      {"attention_head_count_kv", size},
      {"key_length", size / *heads},
      {"key_length", size / *kv_heads},
      {"key_length", size / (*heads + 2 * *kv_heads)},
      {"key_length", size}};
  for (const auto& [name, value] : guesses) {
    const bool is_plausible = std::string_view(name) == "key_length"
                                  ? value % 16 == 0 && value <= 1024
                                  : value > 0 && *heads % value == 0;
    if (value < 1 || !is_plausible) continue;
    Value::Map truth = stated;
    truth[name] = value;
    if (std::string_view(name) == "key_length")
      truth["value_length"] = truth["rope_dimension_count"] = value;
    for (SizePair& pair : size_pairs({truth}, 1)) {
      const bool gives_stated = pair.cause.instead_of == name &&
                                LayerScope(truth, 1).scope.evaluate(
                                    parse_expression(pair.cause.used)) == value_at(stated, name);
      if (pair.is_mixup || !gives_stated || pair.right.size() != size) continue;
      pair.story = fmt::format("the model as stated has {} = {}, and {} would fit", name,
                               value_at(stated, name).plain(), value);
      pair.fix =
          fmt::format("if the weights are right, set {} to {} in the model's file", name, value);
      pair.needs_name = pair.blames_model = true;
      pair.layers = kinds[0];
      pair.quantity.clear();
      pairs.push_back(pair);
    }
  }
  return pairs;
}

}  // namespace kvcontract
