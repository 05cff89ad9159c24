#include "toy/recipe.h"

#include "core/embedded.h"
#include "language/scope.h"
#include "readers/toml.h"

namespace kvcontract {

std::span<const EmbeddedFile> built_in_recipe();

namespace {

std::vector<Expression> listed_expressions(const Table& table, std::string_view key) {
  std::vector<Expression> expressions;
  for (const Value& text : table.items(key, Value::Type::text))
    expressions.push_back(parse_expression(text));
  return expressions;
}

ByName<Expression> named_expressions(const Table& table, std::string_view key) {
  ByName<Expression> expressions;
  for (const auto& [name, text] : table.members(key))
    expressions.emplace(name, parse_expression(text));
  return expressions;
}

Recipe read_recipe() {
  const EmbeddedFile& source = built_in_recipe()[0];
  const Table file(parse_toml(source.text, std::string(source.path)));
  Recipe read{.file = file,
              .distinct = listed_expressions(file, "distinct"),
              .needs = listed_expressions(file, "needs"),
              .towers = file.texts("towers"),
              .layer_lists = file.texts("layer_lists"),
              .layer_strings = file.texts("layer_strings"),
              .keys = named_expressions(file, "keys"),
              .tower_keys = named_expressions(file, "tower_keys")};
  for (const auto& [quantity, keys] : file.members("follows")) {
    for (const Value& key : keys.list()) read.followed[key.text()].push_back(quantity);
  }
  return read;
}

class MapScope : public Scope {
 public:
  MapScope(Evaluation& evaluation, const Contract& contract, const Value::Map& names)
      : Scope(evaluation, contract), names_(names) {}

 protected:
  Value compute(std::string_view name) override {
    const auto found = names_.find(name);
    return found != names_.end() ? found->second : Value();
  }

 private:
  const Value::Map& names_;
};

}  // namespace

const Recipe& recipe() {
  static const Recipe known = read_recipe();
  return known;
}

Value evaluate_with(const Value::Map& names, const Expression& expression) {
  static const Contract none;
  Evaluation evaluation;
  return MapScope(evaluation, none, names).evaluate(expression);
}

}  // namespace kvcontract
