#include "language/manifest_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>

#include "core/dtype.h"
#include "core/lists.h"
#include "core/text.h"
#include "language/built_in.h"
#include "language/limits.h"
#include "language/names.h"
#include "readers/table.h"

namespace kvcontract {
namespace {

using ManifestFiles = Manifests::Files;

// Absent if that type has none.
Value manifest_table(const ManifestFiles& files, const std::string& type) {
  const auto find_in = [&](std::span<const Value> some) {
    for (const Value& file : some) {
      for (const auto& [name, table] : Table(file).members("manifests")) {
        if (name == type || contains(Table(table).texts("also"), type)) return table;
      }
    }
    return Value();
  };
  const std::span built_in = std::span(files.all).subspan(files.users_count);
  if (Value users = find_in(std::span(files.all).first(files.users_count)); users.is_known())
    return users;
  // Most types have a table of their own, which is found without unpacking the others.
  for (const Value& file : built_in) {
    if (const Value& own = file["manifests"][type]; own.is_known()) return own;
  }
  return find_in(built_in);
}

Table part_table(const ManifestFiles& files, const Value& name) {
  for (const Value& file : files.all) {
    if (const Value& own = file["parts"][name.text()]; own.is_known()) return Table(own);
  }
  std::vector<std::string> names;
  for (const Value& file : files.all) {
    for (const auto& [other, table] : Table(file).members("parts")) names.push_back(other);
  }
  refuse_at(name,
            fmt::format("there is no part `{}`{}", name.text(), did_you_mean(name.text(), names)));
}

// Putting a local name's value in its place keeps each key out of the traces that do not use it.
void substitute(Expression& expression, const ByName<Expression>& locals,
                std::int64_t& steps_left) {
  if (--steps_left < 0) refuse_at(expression.source, "with its local names, this is too long");
  const auto local = locals.find(expression.name);
  if (local != locals.end() && expression.kind == Expression::Kind::name) {
    expression = local->second;
    return substitute(expression, {}, steps_left);
  }
  if (local != locals.end() && expression.kind == Expression::Kind::comprehension)
    refuse_at(expression.source, fmt::format("`{}` is a local name already", expression.name));
  for (Expression& operand : expression.operands) substitute(operand, locals, steps_left);
}

Expression expression_with(const Value& text, const ByName<Expression>& locals) {
  Expression expression = parse_expression(text);
  auto steps_left = static_cast<std::int64_t>(limits::expression_bytes);
  substitute(expression, locals, steps_left);
  return expression;
}

std::optional<Expression> expression_at(const Table& table, std::string_view key,
                                        const ByName<Expression>& locals = {}) {
  return table.has(key) ? std::optional(expression_with(table[key], locals)) : std::nullopt;
}

IndexedName parse_indexed_name(std::string_view text, const Value& place) {
  IndexedName name;
  for (std::size_t open = 0; (open = text.find('{')) != std::string_view::npos;) {
    const std::size_t close = text.find('}', open);
    if (close == std::string_view::npos) refuse_at(place, "this name has a `{` with no `}`");
    name.texts.emplace_back(text.substr(0, open));
    name.indices.emplace_back(text.substr(open + 1, close - open - 1));
    text.remove_prefix(close + 1);
  }
  name.texts.emplace_back(text);
  return name;
}

std::vector<std::string> read_dtypes(const Value& list) {
  std::vector<std::string> names;
  for (const Value& name : require_type(list, Value::Type::list).list()) {
    const Dtype* dtype = find_dtype(require_type(name, Value::Type::text).text());
    if (dtype == nullptr) refuse_at(name, fmt::format("there is no dtype `{}`", name.text()));
    names.emplace_back(dtype->name);
  }
  return names;
}

ManifestTensor read_tensor(IndexedName name, const Table& table, const ByName<Expression>& locals) {
  return {std::move(name),
          expression_at(table, "shape", locals),
          expression_at(table, "when", locals),
          expression_at(table, "optional", locals),
          table.flag("linear"),
          table.has("dtypes") ? read_dtypes(table["dtypes"]) : std::vector<std::string>()};
}

ByName<Expression> read_locals(const Table& use, const Table& part) {
  ByName<Expression> locals;
  for (const auto& [name, text] : use.members("with")) locals[name] = parse_expression(text);
  for (const auto& [name, text] : part.members("with")) {
    if (!locals.contains(name)) locals.emplace(name, expression_with(text, locals));
  }
  return locals;
}

void allow_part_keys(const Table& part) {
  part.allow({"under", "when", "each", "with", "tensors", "keys", "head"});
}

ManifestPart read_part(const Value& written_use, const ManifestFiles& files) {
  const Table use(written_use.is(Value::Type::text)
                      ? Value(Value::Map{{"part", written_use}}).from(written_use)
                      : written_use);
  use.allow({"part", "under", "when", "each", "with"});
  const Table table = part_table(files, require_type(use.required("part"), Value::Type::text));
  allow_part_keys(table);
  const ByName<Expression> locals = read_locals(use, table);

  ManifestPart part{.keys = table.texts("keys"), .is_head = table.flag("head")};
  for (const Table* source : {&use, &table}) {
    if (source->has("when")) part.conditions.push_back(expression_with((*source)["when"], locals));
    for (const auto& [index, count] : source->members("each")) {
      if (index == "layer") refuse_at(count, "`layer` always runs over `block_count`");
      if (!part.counts.contains(index)) part.counts[index] = expression_with(count, locals);
    }
  }
  const std::string under = (use.has("under") ? use : table).text("under");
  for (const auto& [name, value] : table.members("tensors")) {
    const Table tensor = expanded(value, "shape");
    tensor.allow({"shape", "when", "optional", "linear"});
    tensor.required("shape");
    part.tensors.push_back(read_tensor(parse_indexed_name(under + name, value), tensor, locals));
    for (const std::string& index : part.tensors.back().name.indices) {
      part.is_in_layers = part.is_in_layers || index == "layer";
      if (index != "layer" && !part.counts.contains(index))
        refuse_at(written_use, fmt::format("`{}` needs a count, `each.{}`", under + name, index));
    }
  }
  return part;
}

std::vector<NamePattern> read_patterns(const Table& table, std::string_view key) {
  std::vector<NamePattern> patterns;
  for (const Value& text : table.items(key, Value::Type::text))
    patterns.push_back(NamePattern::required(text.text(), text));
  return patterns;
}

Manifest read_manifest(const std::string& name, const Table& table, const ManifestFiles& files) {
  table.allow({"also", "extends", "classes", "optional_prefix", "covers", "define", "parts",
               "renames", "ignored", "uncompared"});
  table.texts("also");
  Manifest manifest{.name = name};
  if (table.has("extends")) {
    const Value base = manifest_table(files, table.text("extends"));
    if (!base.is_known() || base["extends"].is_known())
      refuse_at(table["extends"], "this must name a manifest that extends no other");
    manifest = read_manifest(name, Table(base), files);
  } else {
    table.required("parts");
  }
  if (table.has("classes")) manifest.classes = table.texts("classes");
  if (table.has("optional_prefix")) manifest.optional_prefix = table.text("optional_prefix");
  if (table.has("covers")) manifest.covers = expression_at(table, "covers");
  std::ranges::move(read_patterns(table, "ignored"), std::back_inserter(manifest.ignored));
  for (const auto& [defined, text] : table.members("define"))
    manifest.definitions[defined] = Lazy<Expression>(text);
  const Value::List uses =
      table.has("parts") ? require_type(table["parts"], Value::Type::list).list() : Value::List();
  if (uses.size() > limits::entries)
    refuse_at(table["parts"], fmt::format("a manifest may have at most {} parts", limits::entries));
  for (const Value& use : uses) manifest.parts.push_back(read_part(use, files));
  for (const auto& [from, to] : table.members("renames")) {
    const std::string& replacement = require_type(to, Value::Type::text).text();
    manifest.renames.emplace_back(NamePattern::required(from, to, replacement), replacement);
  }
  for (const auto& [what, text] : table.members("uncompared")) {
    manifest.uncompared.emplace_back(
        what, NamePattern::required(require_type(text, Value::Type::text).text(), text));
  }
  return manifest;
}

StorageMethod read_method(const std::string& name, const Value& value) {
  const Table table(value);
  table.allow({"when", "replaces", "stacked", "any_matrix", "skips", "every_linear", "settings",
               "with", "tensors"});
  const ByName<Expression> locals = read_locals(Table(Value()), table);
  StorageMethod method{.name = name,
                       .when = expression_with(table.required("when"), locals),
                       .replaces = table.has("replaces") ? table.text("replaces") : ".weight",
                       .rank = table.flag("stacked") ? 3U : 2U,
                       .takes_any_matrix = table.flag("any_matrix"),
                       .settings = expression_at(table, "settings", locals),
                       .skips = expression_at(table, "skips", locals),
                       .every_linear = expression_at(table, "every_linear", locals)};
  for (const auto& [ending, written] : table.members("tensors")) {
    const Table tensor = expanded(written, "shape");
    tensor.allow({"shape", "when", "optional", "dtypes"});
    method.tensors.push_back(read_tensor({.texts = {ending}}, tensor, locals));
  }
  if (method.tensors.empty()) refuse_at(value, "this table needs `tensors`");
  return method;
}

ByName<Lazy<Expression>> read_storage_definitions(const ManifestFiles& files) {
  ByName<Lazy<Expression>> definitions;
  for (const Value& file : files.all) {
    for (const auto& [name, text] : Table(file["storage"]).members("define"))
      definitions.emplace(name, text);
  }
  return definitions;
}

Storage read_storage(const ManifestFiles& files) {
  Storage storage{.definitions = read_storage_definitions(files)};
  for (const Value& file : files.all) {
    const Table table(file["storage"]);
    table.allow({"define", "ignored", "beside_weights", "excludes", "methods", "dtypes"});
    std::ranges::move(read_patterns(table, "ignored"), std::back_inserter(storage.ignored));
    std::ranges::move(table.texts("beside_weights"), std::back_inserter(storage.beside_weights));
    for (const auto& [reason, text] : table.members("excludes"))
      storage.exclusions.emplace_back(reason, parse_expression(text));
    for (const auto& [name, method] : table.members("methods"))
      storage.methods.push_back(read_method(name, method));
    for (const auto& [pattern, dtypes] : table.members("dtypes"))
      storage.dtypes.emplace_back(NamePattern::required(pattern, dtypes), read_dtypes(dtypes));
  }
  return storage;
}

// Holds expressions as the definitions of a contract, so that the checks of one serve.
class ExpressionList {
 public:
  explicit ExpressionList(const Manifest& manifest) {
    contract.definitions.insert(manifest.definitions.begin(), manifest.definitions.end());
    add(manifest.covers);
    for (const ManifestPart& part : manifest.parts) {
      for (const Expression& condition : part.conditions) add(condition);
      for (const auto& [index, count] : part.counts) add(count);
      add_tensors(part.tensors);
    }
  }

  explicit ExpressionList(const Storage& storage) {
    contract.definitions.insert(storage.definitions.begin(), storage.definitions.end());
    for (const char* local : {"shape", "rows", "columns", "module", "settings"})
      contract.definitions[local];
    for (const auto& [reason, condition] : storage.exclusions) add(condition);
    for (const StorageMethod& method : storage.methods) {
      add(method.when);
      add(method.settings);
      add(method.skips);
      add(method.every_linear);
      add_tensors(method.tensors);
    }
  }

  void check(std::vector<std::string> known) {
    known.insert(known.end(), {"keys", "file", "unedited_file", "architecture", "family", "stored",
                               "stored_in_layer", "stores", "layer_kind"});
    contract.indices["layer"];
    check_names(contract, known);
  }

  Contract contract;

 private:
  void add(const std::optional<Expression>& expression) {
    if (expression) contract.definitions[std::to_string(contract.definitions.size())] = *expression;
  }

  void add_tensors(const std::vector<ManifestTensor>& tensors) {
    for (const ManifestTensor& tensor : tensors) {
      add(tensor.shape);
      add(tensor.when);
      add(tensor.optional);
    }
  }
};

}  // namespace

Manifests::Manifests(const Library& library, const std::string& dialect) {
  const auto add = [&](const Value& file) {
    if (file["manifests_of"] == Value(dialect)) files_.all.push_back(file);
  };
  for (const Library::File& file : library.users_files()) add(file.table);
  files_.users_count = files_.all.size();
  for (const EmbeddedFile& file : built_in_contracts()) {
    if (file.path.starts_with("contracts/manifests/")) add(built_in_keys(file.path));
  }
}

const Manifest* Manifests::find(const std::string& model_type) {
  auto known = by_type_.find(model_type);
  if (known == by_type_.end()) {
    std::optional<Manifest> manifest;
    if (const Value table = manifest_table(files_, model_type); table.is_known())
      manifest = read_manifest(model_type, Table(table), files_);
    known = by_type_.emplace(model_type, std::move(manifest)).first;
  }
  return known->second ? &*known->second : nullptr;
}

const Storage& Manifests::storage() {
  if (!storage_) storage_ = read_storage(files_);
  return *storage_;
}

const Storage& Manifests::bare_storage() {
  if (!bare_storage_) bare_storage_ = {.definitions = read_storage_definitions(files_)};
  return *bare_storage_;
}

std::vector<std::string> Manifests::names() const {
  std::set<std::string> names;
  for (const Value& file : files_.all) {
    for (const auto& [name, table] : Table(file).members("manifests")) {
      names.insert(name);
      for (const std::string& alias : Table(table).texts("also")) names.insert(alias);
    }
  }
  return {names.begin(), names.end()};
}

void check_names(const Manifest& manifest, const Storage& storage, const Contract& family) {
  std::vector<std::string> known;
  for (const auto& [name, ignored] : family.definitions) known.push_back(name);
  for (const auto& [name, ignored] : storage.definitions) known.push_back(name);
  for (const FileKind& file : family.files) known.push_back(file.name);
  ExpressionList(manifest).check(known);
}

void check_manifest_file(const Library& library, const Value& file) {
  const Table table(file);
  table.allow({"format", "manifests_of", "manifests", "parts", "storage"});
  std::vector<std::string> dialects;
  for (const Dialect& dialect : library.dialects()) dialects.push_back(dialect.name);
  Manifests& manifests = library.manifests(dialects[table.choice("manifests_of", dialects)]);

  const Storage& storage = manifests.storage();
  std::vector<std::string> known;
  for (const auto& [name, ignored] : storage.definitions) known.push_back(name);
  const auto check = [&](ExpressionList list) {
    Uses uses;
    uses.add(list.contract);
    for (const auto& [name, use] : uses.names) {
      if (!list.contract.definitions.contains(name) && !contains(known, name) &&
          library.models_have(name))
        known.push_back(name);
    }
    list.check(known);
  };
  if (table.has("storage")) check(ExpressionList(storage));
  for (const auto& [name, part] : table.members("parts")) allow_part_keys(Table(part));
  for (const auto& [name, manifest] : table.members("manifests"))
    check(ExpressionList(read_manifest(name, Table(manifest), manifests.files())));
}

}  // namespace kvcontract
