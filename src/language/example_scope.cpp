#include "language/example_scope.h"

#include <fmt/core.h>

#include "core/lists.h"
#include "core/quantity.h"
#include "core/text.h"
#include "readers/table.h"

namespace kvcontract {
namespace {

// TOML has no way to write the three kinds of nothing, so an example names them.
Value decoded(const Value& value) {
  if (value == "absent") return {};
  if (value == "null") return Value::null().from(value);
  if (value == "unknown") return Value::unknown().from(value);
  if (value.is(Value::Type::list)) {
    Value::List items;
    for (const Value& item : value.list()) items.push_back(decoded(item));
    return Value(std::move(items)).from(value);
  }
  if (!value.is(Value::Type::map)) return value;
  Value::Map members;
  for (const auto& [key, member] : value.map()) {
    if (member != "absent") members[key] = decoded(member);
  }
  return Value(std::move(members)).from(value);
}

// `over` is a map that may have been left out.
Value laid_over(const Value& base, const Value& over) {
  return over.is_known() ? merged(base, require_type(over, Value::Type::map)) : base;
}

void require_among(const std::string& name, const Value& value,
                   const std::vector<std::string>& names, std::string_view complaint) {
  if (contains(names, name)) return;
  refuse_at(value, fmt::format("{} `{}`{}", complaint, name, did_you_mean(name, names)));
}

// Checks the example's names against those that the contract sees and `others`.
void require_names(const Value& example, const Contract& contract,
                   std::vector<std::string> others) {
  for (const std::string& name : contract.quantity_names()) others.push_back(name);
  for (const auto& [name, ignored] : contract.definitions) others.push_back(name);
  for (const FileKind& file : contract.files) others.push_back(file.name);
  for (const auto& [name, value] : example.map())
    require_among(name, value, others, "nothing defines");
}

void require_flags(const Value& given, const Contract& runtime) {
  std::vector<std::string> names;
  for (const Flag& flag : runtime.flags) names.push_back(flag.name);
  for (const auto& [name, value] : require_type(given, Value::Type::map).map())
    require_among(name, value, names, "there is no flag");
}

const Dialect& dialect_named(const Library& library, const Value& name) {
  std::vector<std::string> names;
  for (const Dialect& dialect : library.dialects()) {
    if (name == dialect.name) return dialect;
    names.push_back(dialect.name);
  }
  refuse_at(name, fmt::format("there is no dialect `{}`{}", name.plain(),
                              did_you_mean(name.plain(), names)));
}

// These describe the model's file. Any other name of a family is a definition.
const std::vector<std::string>& names_of_model_file() {
  static const std::vector<std::string> names = {"keys", "file", "unedited_file", "family",
                                                 "architecture"};
  return names;
}

}  // namespace

ExampleScope::ExampleScope(const Library& library, const Contract& runtime, const Value& example) {
  const Value written = merged(runtime.example_base, example);
  require_names(written, runtime, runtime.supplied_names());
  const Value values = decoded(written);
  Value::Map assumed;
  for (const auto& [name, value] : values.map()) {
    if (const FileKind* file = runtime.find_file(name)) {
      if (file->format == "flags") require_flags(written[name], runtime);
      files_[name] = {.keys = value};
    } else if (is_model_quantity(name) && value.is_known()) {
      settings_[name] = value;
    } else if (name != "model" && name != "release") {
      assumed[name] = value;
    }
  }
  if (values["model"] != false) add_model_of_runtime(library, written["model"]);
  runtime_.emplace(evaluation_, runtime, files_, settings_, family_ ? &*family_ : nullptr);
  for (const auto& [name, value] : assumed) runtime_->assume(name, value);
  assume_ordinary_deployment(assumed);
}

ExampleScope::ExampleScope(const Dialect& dialect, const Contract& family, const Value& example) {
  const Value written = merged(family.example_base, example);
  require_names(written, family, names_of_model_file());
  add_model(dialect, family, written);
}

Scope& ExampleScope::scope() {
  if (runtime_) return *runtime_;
  return *family_;
}

void ExampleScope::add_model_of_runtime(const Library& library, const Value& model) {
  Value::Map given;
  if (model.is_known() && model != true) given = require_type(model, Value::Type::map).map();
  const Dialect& dialect =
      dialect_named(library, given.contains("dialect") ? given["dialect"] : "transformers");
  given.erase("dialect");
  const Value name = given.contains("family") ? given["family"] : dialect.example["family"];
  const Contract* family = library.family(dialect.name, name.plain());
  if (family == nullptr) {
    refuse_at(name, fmt::format("there is no {} family `{}`{}", dialect.name, name.plain(),
                                did_you_mean(name.plain(), library.family_names(dialect.name))));
  }
  for (const auto& [member, value] : given) {
    if (library.models_have(member)) continue;
    require_among(member, value, library.model_names(), "no model family defines");
  }
  add_model(dialect, *family, given);
}

void ExampleScope::add_model(const Dialect& dialect, const Contract& family, const Value& example) {
  Value::Map keys = laid_over(Value::Map(), dialect.example["keys"]).map();
  if (dialect.family.kind == Expression::Kind::key)
    keys[std::string(dialect.family.name)] = family.name;
  const Value stated = decoded(laid_over(keys, example["keys"]));
  model_.file = decoded(laid_over(dialect.section ? Value::Map() : stated, example["file"]));
  document_.path = "the example";
  document_.keys = laid_over(model_.file, decoded(example["unedited_file"]));
  keys = stated.map();
  keys.insert(family.defaults.begin(), family.defaults.end());
  model_.keys = keys;
  model_.document = &document_;
  model_.family = &family;
  model_.family_known = true;
  model_.family_name = family.name;
  model_.architecture = example["architecture"].is_known() ? example["architecture"] : family.name;

  family_.emplace(evaluation_, model_, settings_);
  for (const auto& [name, value] : example.map()) {
    if (!contains(names_of_model_file(), name)) family_->assume(name, decoded(value));
  }
}

// A runtime with no default for these would otherwise need them in most of its examples.
void ExampleScope::assume_ordinary_deployment(const Value::Map& assumed) {
  const Value::Map ordinary = {{"block_size", 16}, {"cache_dtype", "f16"}, {"batch_size", 1}};
  for (const auto& quantity : ordinary) {
    if (assumed.contains(quantity.first)) continue;
    bool is_known = true;
    runtime_->in_case({}, [&] { is_known = runtime_->get(quantity.first).is_known(); });
    if (!is_known) runtime_->assume(quantity.first, quantity.second);
  }
}

}  // namespace kvcontract
