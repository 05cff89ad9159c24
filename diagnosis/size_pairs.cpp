#include "diagnosis/size_pairs.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "contracts/contract_reader.h"
#include "contracts/functions.h"
#include "contracts/shapes.h"
#include "core/quantity.h"
#include "diagnosis/data.h"
#include "diagnosis/mistakes.h"

namespace kvcontract {
namespace {

constexpr std::size_t most_layer_kinds = 8;
constexpr std::int64_t most_added_tokens = 1024;
constexpr const char* varying_quantities[] = {"attention_head_count_kv", "key_length",
                                              "value_length", "attention_head_count"};

struct NamedSize {
  Form form;
  std::string names;
  std::string per;
  bool needs_name = false;
};

struct Rival {
  Expression when;
  Expression right;
  std::optional<Expression> wrong;
  Cause cause;
  Template story;
  Template fix;
};

struct KnownSizes {
  Contract contract;
  std::vector<NamedSize> sizes;
  std::vector<Rival> rivals;
  std::vector<std::pair<std::string, Expression>> landmarks;
  std::string unrelated_names;
  std::string packed_names;
};

const KnownSizes& known_sizes() {
  static const KnownSizes known = [] {
    const Table root = diagnosis_data("sizes.toml");
    KnownSizes read{.contract = read_runtime(root["contract"], ""),
                    .unrelated_names = root.text("unrelated_names"),
                    .packed_names = root.text("packed_names")};
    for (const auto& [name, value] : root.members("sizes")) {
      read.sizes.push_back({parse_form(value["axes"]), Table(value).text("names"),
                            Table(value).text("per"), Table(value).flag("needs_name")});
    }
    for (const Value& value : root.items("rivals", Value::Type::map)) {
      const Table table(value);
      read.rivals.push_back(
          {parse_expression(table["when"]),
           parse_expression(table["right"]),
           table.has("wrong") ? std::optional(parse_expression(table["wrong"])) : std::nullopt,
           {.used = table.text("used"),
            .instead_of = table.text("instead_of"),
            .constraint = table.texts("constraint")},
           parse_template(table["story"]),
           parse_template(table.text("fix"))});
    }
    for (const auto& [name, value] : root.members("landmarks"))
      read.landmarks.emplace_back(name, parse_expression(value));
    return read;
  }();
  return known;
}

// One kind of layer, with its quantities assumed.
class LayerScope {
 public:
  LayerScope(const Value::Map& values, std::int64_t tensor_parallel)
      : scope(evaluation_, known_sizes().contract) {
    for (const auto& [name, value] : values) scope.assume(name, value);
    scope.assume("tensor_parallel", tensor_parallel);
  }

  std::optional<Product> product(const NamedSize& size) {
    if (scope.holds(size.form.when) != true) return std::nullopt;
    Product result = shape_of(scope, size.form)[0];
    return result.size() > 0 ? std::optional(result) : std::nullopt;
  }

 private:
  Evaluation evaluation_;

 public:
  Scope scope;
};

Value value_at(const Value::Map& layer, std::string_view name) {
  const auto found = layer.find(name);
  return found == layer.end() ? Value() : found->second;
}

std::vector<std::vector<std::int64_t>> layers_by_kind(const LayerSizes& layers) {
  std::vector<std::vector<std::int64_t>> kinds;
  for (std::int64_t layer = 0; layer < std::ssize(layers); ++layer) {
    if (value_at(layers[layer], "attention_head_count").is_nothing()) continue;
    const auto kind = std::find_if(kinds.begin(), kinds.end(), [&](const auto& other) {
      return layers[other[0]] == layers[layer];
    });
    if (kind != kinds.end()) {
      kind->push_back(layer);
    } else if (kinds.size() < most_layer_kinds) {
      kinds.push_back({layer});
    }
  }
  return kinds;
}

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
      : layers_(layers), kind_(kind), layer_(layers[kind[0]], tensor_parallel), pairs_(pairs) {}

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
              ? fmt::format(
                    "make it take {} = {} from the model; if it has no such setting, it predates "
                    "such models",
                    mistake.quantity, layer_.scope.get(mistake.quantity).plain())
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

  void add_rivals() {
    Scope& scope = layer_.scope;
    for (const Rival& rival : known_sizes().rivals) {
      if (truth_of(scope.evaluate(rival.when)) != true) continue;
      const Size right = whole_number(scope.evaluate(rival.right));
      const Size wrong = rival.wrong ? whole_number(scope.evaluate(*rival.wrong)) : Size();
      if (!(right > 0) || (rival.wrong && (!(wrong > 0) || wrong == right))) continue;
      pairs_.push_back({.right = {{{.size = right}}},
                        .wrong = wrong ? Product{{{.size = wrong}}} : Product(),
                        .cause = rival.cause,
                        .story = scope.render(rival.story),
                        .fix = scope.render(rival.fix),
                        .layers = kind_});
    }
  }

 private:
  void add(const KnownMistake& mistake, const Value::Map& wrong_values, const std::string& fix) {
    for (const NamedSize& size : known_sizes().sizes) {
      const auto right = layer_.product(size);
      std::deque<Scope::Supposing> supposed;
      for (const auto& [name, value] : wrong_values)
        supposed.emplace_back(layer_.scope, name, value);
      // The size may no longer be told apart from another, so its condition is not asked again.
      const Product wrong = right ? shape_of(layer_.scope, size.form)[0] : Product();
      if (!right || !(wrong.size() > 0) || right->size() == wrong.size()) continue;
      pairs_.push_back({*right, wrong, mistake.cause, mistake.story, fix, size.names, size.per,
                        mistake.is_rare || size.needs_name, kind_});
    }
  }

  const LayerSizes& layers_;
  const std::vector<std::int64_t>& kind_;
  LayerScope layer_;
  std::vector<SizePair>& pairs_;
};

}  // namespace

std::vector<SizePair> size_pairs(const LayerSizes& layers, std::int64_t tensor_parallel) {
  std::vector<SizePair> pairs;
  const auto kinds = layers_by_kind(layers);
  // Code that knows one kind of layer applies the first layer's sizes to the later ones.
  for (auto kind = kinds.rbegin(); kind != kinds.rend(); ++kind) {
    PairMaker maker(layers, *kind, tensor_parallel, pairs);
    for (const auto& other : kinds) maker.add_other_layer(other[0]);
  }
  for (const auto& kind : kinds) {
    PairMaker maker(layers, kind, tensor_parallel, pairs);
    maker.add_confusions();
    maker.add_rivals();
  }
  return pairs;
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
      if (!gives_stated || pair.right.size() != size) continue;
      pair.story = fmt::format("the model as stated has {} = {}, and {} would fit", name,
                               value_at(stated, name).plain(), value);
      pair.fix =
          fmt::format("if the weights are right, set {} to {} in the model's file", name, value);
      pair.needs_name = pair.blames_model = true;
      pair.layers = kinds[0];
      pairs.push_back(pair);
    }
  }
  return pairs;
}

SizeMeaning meaning_of(const LayerSizes& layers, std::int64_t size) {
  for (const auto& kind : layers_by_kind(layers)) {
    LayerScope layer(layers[kind[0]],
                     whole_number(value_at(layers[0], "tensor_parallel")).value_or(1));
    for (const auto& [name, landmark] : known_sizes().landmarks) {
      if (layer.scope.evaluate(landmark) == size) return {name};
    }
    const Size vocabulary = whole_number(layer.scope.get("vocab_size"));
    if (vocabulary && size > 8 * most_added_tokens &&
        std::abs(size - *vocabulary) <= most_added_tokens) {
      return {size > *vocabulary
                  ? fmt::format("the vocabulary plus {}: were tokens added?", size - *vocabulary)
                  : fmt::format("the vocabulary less {}: was it padded, or were tokens added?",
                                *vocabulary - size)};
    }
    if (layer.scope.get("embedding_length") == size) return {"the embedding's width", true};
    for (const NamedSize& named : known_sizes().sizes) {
      const auto product = layer.product(named);
      if (!product || product->size() != size) continue;
      const std::string text = to_string(FactoredShape{*product});
      return {text.substr(1, text.size() - 2), true};
    }
    if (layer.scope.get("context_length") == size) return {"the model's context length", true};
  }
  return {};
}

const std::string& unrelated_tensor_names() { return known_sizes().unrelated_names; }
const std::string& packed_tensor_names() { return known_sizes().packed_names; }

}  // namespace kvcontract
