#include "language/stores.h"

#include <fmt/core.h>

#include "core/checked.h"
#include "core/error.h"
#include "language/scope.h"
#include "readers/table.h"

namespace kvcontract {
namespace {

DeclaredStore read_store(const std::string& name, const Table& table) {
  using enum TensorStore::Kind;
  table.allow({"kind", "when", "shape", "dtype", "ratio", "tokens", "split"});
  table.required("kind");
  const auto kind = static_cast<TensorStore::Kind>(
      table.choice("kind", {store_kind_names.begin(), store_kind_names.end()}));
  if (table.has("ratio") && kind != index && kind != compressed)
    refuse_at(table["ratio"], "only an index or a compressed store has a `ratio`");
  if (table.has("tokens") && kind != cross)
    refuse_at(table["tokens"], "only a cross store has `tokens`");
  const auto optional = [&](std::string_view key) {
    return table.has(key) ? std::optional(parse_expression(table[key])) : std::nullopt;
  };
  return {.name = name,
          .kind = kind,
          .when = optional("when"),
          .shape = parse_expression(table.required("shape")),
          .dtype = optional("dtype"),
          .ratio = optional("ratio"),
          .tokens = optional("tokens"),
          .is_split = table.has("split") ? table.flag("split") : kind == state || kind == cross};
}

// The fault is put at the user's key if the value came straight from one.
[[noreturn]] void refuse_store_value(const DeclaredStore& store, const Expression& expression,
                                     const Value& value, std::string_view needs) {
  const bool is_key = value.origin() != nullptr && !value.origin()->key.empty();
  throw InputError(is_key ? *value.origin() : expression.origin(),
                   fmt::format("the store `{}` needs {}, but `{}` gives {}", store.name, needs,
                               is_key ? value.origin()->key : expression.text(), value.literal()));
}

std::int64_t store_size(const DeclaredStore& store, const Expression& expression,
                        const Value& value, std::int64_t least) {
  const auto size = whole_number(value);
  if (size && *size >= least) return *size;
  refuse_store_value(store, expression, value, fmt::format("a whole number of at least {}", least));
}

}  // namespace

std::vector<DeclaredStore> read_stores(const Table& family) {
  std::vector<DeclaredStore> stores;
  for (const auto& [name, value] : family.entries("stores"))
    stores.push_back(read_store(name, Table(value)));
  return stores;
}

std::optional<TensorStore> evaluate_store(Scope& scope, const DeclaredStore& declared) {
  TensorStore store{.kind = declared.kind, .name = declared.name, .is_split = declared.is_split};
  const Value shape = scope.evaluate(declared.shape);
  if (!shape.has_content()) return std::nullopt;
  if (!shape.is(Value::Type::list))
    refuse_store_value(declared, declared.shape, shape, "a list of sizes");
  std::optional<std::int64_t> elements = 1;
  for (const Value& size : shape.list()) {
    if (!size.has_content()) return std::nullopt;
    // A convolution of width 1 keeps no inputs, so an axis may be empty.
    store.shape.push_back(store_size(declared, declared.shape, size, 0));
    elements = checked_multiply(*elements, store.shape.back());
    if (!elements) refuse_store_value(declared, declared.shape, shape, "fewer than 2^63 elements");
  }
  if (declared.ratio) {
    const Value ratio = scope.evaluate(*declared.ratio);
    if (!ratio.has_content()) return std::nullopt;
    store.ratio = store_size(declared, *declared.ratio, ratio, 1);
  }
  if (const Value tokens = declared.tokens ? scope.evaluate(*declared.tokens) : Value();
      tokens.has_content()) {
    store.encoder_tokens = store_size(declared, *declared.tokens, tokens, 1);
  }
  if (const Value name = declared.dtype ? scope.evaluate(*declared.dtype) : Value();
      name.has_content()) {
    const Dtype* dtype = find_dtype(name.plain());
    if (dtype == nullptr) refuse_store_value(declared, *declared.dtype, name, "a dtype");
    store.dtype = dtype->name;
  }
  return store;
}

Value to_value(const TensorStore& store) {
  return Value::Map{{"kind", std::string(to_string(store.kind))},
                    {"shape", Value::List(store.shape.begin(), store.shape.end())},
                    {"elements", store.entry_elements()},
                    {"dtype", store.dtype.empty() ? Value::null() : store.dtype},
                    {"ratio", store.ratio},
                    {"split", store.is_split},
                    {"tokens", store.encoder_tokens ? *store.encoder_tokens : Value::null()}};
}

}  // namespace kvcontract
