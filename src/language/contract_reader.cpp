#include "language/contract_reader.h"

#include <fmt/core.h>

#include "core/quantity.h"
#include "language/launch_rules.h"
#include "language/limits.h"
#include "language/names.h"
#include "language/tokens.h"
#include "readers/table.h"

namespace kvcontract {
namespace {

std::vector<std::string> operator+(std::vector<std::string> a, const std::vector<std::string>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

std::optional<Expression> optional_expression(const Table& table, std::string_view key) {
  if (!table.has(key)) return std::nullopt;
  return parse_expression(table[key]);
}

ByName<Lazy<Expression>> read_expressions(const Table& table, std::string_view key) {
  ByName<Lazy<Expression>> expressions;
  if (!table.has(key)) return expressions;
  for (const auto& [name, value] : require_type(table[key], Value::Type::map).map())
    expressions.emplace_hint(expressions.end(), name, value);
  return expressions;
}

Lazy<Template> optional_template(const Table& table, std::string_view key) {
  if (!table.has(key) || require_type(table[key], Value::Type::text).text().empty()) return {};
  return Lazy<Template>(table[key]);
}

std::vector<Form> read_forms(const Table& table, std::string_view key) {
  std::vector<Form> forms;
  for (const Value& text : table.items(key, Value::Type::text)) forms.push_back(parse_form(text));
  return forms;
}

std::vector<Tensor> read_tensors(const Table& parent, std::string_view key) {
  std::vector<Tensor> tensors;
  for (const auto& [name, value] : parent.entries(key)) {
    const Table table = expanded(value, "axes");
    table.allow({"axes", "order", "dtype", "bytes", "noun"});
    table.required("axes");
    tensors.push_back({name, read_forms(table, "axes"), read_forms(table, "order"),
                       optional_expression(table, "dtype"), optional_expression(table, "bytes"),
                       table.text("noun")});
  }
  return tensors;
}

Axis read_axis(const std::string& name, const Table& table) {
  table.allow({"size", "unit", "role", "padded"});
  return {optional_expression(table, "size"), table.text("unit"),
          table.has("role") ? table.text("role") : name, table.flag("padded")};
}

std::vector<std::string> with_keys_of_advice(const std::vector<std::string>& others) {
  return others + std::vector<std::string>{"severity", "message", "asserted", "symptoms",
                                           "fix",      "about",   "source",   "of_memory"};
}

Advice read_advice(const Table& table) {
  std::vector<Template> symptoms;
  for (const Value& text : table.items("symptoms", Value::Type::text))
    symptoms.push_back(parse_template(text));
  return {
      static_cast<Severity>(table.choice("severity", {"error", "unchecked", "warning", "note"})),
      optional_template(table, "message"),
      optional_template(table, "asserted"),
      symptoms,
      optional_template(table, "fix"),
      table.text("about"),
      table.text("help"),
      table.text("source"),
      table.flag("of_memory")};
}

Rule read_rule(const std::string& id, const Table& table) {
  static const std::vector<std::string> keys = with_keys_of_advice(
      {"when", "require", "any_of", "blames", "proposes", "derived", "help", "fails", "passes"});
  table.allow(keys);
  Rule rule{.id = id,
            .when = optional_expression(table, "when"),
            .blames = table.texts("blames"),
            .derived = table.flag("derived"),
            .advice = read_advice(table),
            .fails = table["fails"],
            .passes = table["passes"]};
  if (rule.fails.is(Value::Type::map) != rule.passes.is(Value::Type::map))
    refuse_at(rule.fails.is(Value::Type::map) ? rule.fails : rule.passes,
              "a rule's examples are two tables, `fails` and `passes`");
  for (const Value& example : {rule.fails, rule.passes}) {
    if (example.is_known() && example != false) require_type(example, Value::Type::map);
  }
  for (const auto& [name, values] : table.entries("proposes")) rule.proposes.emplace(name, values);
  for (const auto& [name, value] : table.entries("any_of")) {
    rule.alternatives.emplace_back(name, value);
  }
  if (rule.alternatives.empty()) {
    rule.alternatives.emplace_back("", table.required("require"));
  } else if (table.has("require")) {
    refuse_at(table["require"], "a rule has `require` or `any_of`, and not both");
  }
  return rule;
}

FileKind read_file_kind(const std::string& name, const Table& table) {
  table.allow({"format", "match", "release", "models", "reads", "observed", "holds_flags", "flag"});
  table.required("format");
  FileKind file{.name = name,
                .format = table.text("format"),
                .match = parse_expression(table.has("match") ? table["match"] : true),
                .release = optional_expression(table, "release"),
                .models = optional_expression(table, "models"),
                .reads = read_expressions(table, "reads"),
                .observed = table.flag("observed"),
                .holds_flags = table.flag("holds_flags"),
                .flag = table.text("flag")};
  if (file.format == "flags" && !file.flag.empty())
    refuse_at(table["flag"], "the command line is no file, so no flag gives its path");
  return file;
}

Packing read_packing(const std::string& name, const Table& table) {
  table.allow({"suffix", "shard_suffix", "when", "unpacked"});
  return {name, require_type(table.required("suffix"), Value::Type::text).text(),
          table.text("shard_suffix"), optional_expression(table, "when"),
          parse_expression(table.required("unpacked"))};
}

std::vector<OperandUse> read_operand_uses(const Table& table, std::string_view key,
                                          const Contract& contract) {
  std::vector<OperandUse> uses;
  for (const Value& text : table.items(key, Value::Type::text)) {
    Tokens tokens(text, 0);
    if (contract.find_tensor(tokens.peek()) == nullptr)
      tokens.fail_expecting("a tensor or operand");
    OperandUse& use = uses.emplace_back(OperandUse{.tensor = std::string(tokens.take_name())});
    if (tokens.take_if("as")) {
      if (!contract.definitions.contains(tokens.peek())) tokens.fail_expecting("a definition");
      use.named_by = tokens.take_name();
    } else if (tokens.take_if("for")) {
      if (!contract.indices.contains(tokens.peek())) tokens.fail_expecting("an index");
      use.index = tokens.take_name();
    }
    if (use.named_by.empty() != uses[0].named_by.empty()) {
      refuse_at(text, "these must all go by name, with `as`, or all by position");
    }
    if (tokens.kind() == Tokens::Kind::end) continue;
    tokens.expect("if");
    use.when = parse_expression(text, tokens.next_byte());
  }
  return uses;
}

EntryPoint read_entry_point(const Table& table, const Contract& contract) {
  table.allow({"name", "each", "arguments", "results"});
  EntryPoint entry{.arguments = read_operand_uses(table, "arguments", contract),
                   .results = read_operand_uses(table, "results", contract)};
  if (!table.has("name") && !table.has("each")) return entry;
  const Template name = parse_template(require_type(table.required("name"), Value::Type::text));
  if (name.size() != 3 || !contract.is_quantity(name[1].name) || name[2].value != "") {
    refuse_at(table["name"], "the name must end in a quantity, as \"decode_{batch_size}\" does");
  }
  entry.prefix = name[0].value.text();
  entry.quantity = name[1].name;
  entry.each = parse_expression(table.required("each"));
  return entry;
}

CacheOperation read_operation(const std::string& name, const Table& table,
                              const Contract& contract) {
  table.allow(with_keys_of_advice({"when", "on", "round_trip"}));
  CacheOperation operation{
      .name = name, .when = optional_expression(table, "when"), .advice = read_advice(table)};
  if (table.has("round_trip")) {
    const Table trip(table["round_trip"]);
    trip.allow({"stored", "restored", "within"});
    operation.round_trip = {parse_expression(trip.required("stored")),
                            parse_expression(trip.required("restored")),
                            parse_expression(trip.required("within"))};
  }
  for (const auto& [tensor, value] : table.entries("on")) {
    const Table target(value);
    target.allow({"axis", "position", "rank"});
    if (contract.find_tensor(tensor) == nullptr) {
      refuse_at(value, fmt::format("there is no tensor `{}`", tensor));
    }
    if (!contract.axes.contains(target.required("axis").plain())) {
      refuse_at(target["axis"], fmt::format("there is no axis `{}`", target["axis"].plain()));
    }
    const auto integer = [&](std::string_view key) {
      return require_type(target.required(key), Value::Type::integer).integer();
    };
    operation.targets.push_back({tensor, target.text("axis"), integer("position"),
                                 target.has("rank") ? integer("rank") : Size()});
  }
  return operation;
}

void read_quantity(const std::string& name, const Value& value, Contract& contract) {
  const Table table = expanded(value, "default");
  table.allow({"default", "about", "values", "also_described", "flag"});
  if (table.has("default")) contract.definitions[name] = parse_expression(table["default"]);
  contract.quantities[name] = {
      table.text("about"),
      table.has("values") ? require_type(table["values"], Value::Type::list).list() : Value::List(),
      optional_expression(table, "also_described"), table.text("flag")};
}

Flag read_flag(const std::string& name, const Table& table) {
  static const std::vector<std::string> keys = {
      "aliases",        "elsewhere",  "takes", "overrides_model", "members", "adds_up",
      "only_spelt_out", "refused_as", "only",  "least",           "most",    "if_unknown"};
  table.allow(keys);
  const auto bound = [&](std::string_view key) {
    return table.has(key) ? require_type(table[key], Value::Type::integer) : Value();
  };
  return {
      name,
      table.texts("aliases"),
      table.texts("elsewhere"),
      static_cast<Flag::Takes>(table.choice("takes", {"value", "nothing", "json", "assignment"})),
      table.flag("overrides_model"),
      table.texts("members"),
      table.flag("adds_up"),
      table.flag("only_spelt_out"),
      table.text("refused_as"),
      table.has("only") ? std::optional(table.texts("only")) : std::nullopt,
      bound("least"),
      bound("most"),
      table["if_unknown"]};
}

CommandLineRules read_command_line(const Table& runtime) {
  const Table table(runtime["command_line"]);
  table.allow({"table", "launchers", "other_commands", "model_flags", "takes_model", "secrets",
               "store", "revision_flag", "usual_variant", "flags_only", "variable_prefix",
               "variables"});
  CommandLineRules rules{.table = table.text("table"),
                         .launchers = table.texts("launchers"),
                         .other_commands = table.texts("other_commands"),
                         .model_flags = table.texts("model_flags"),
                         .takes_model = table.flag("takes_model"),
                         .flags_only = table.texts("flags_only"),
                         .revision_flag = table.text("revision_flag"),
                         .usual_variant = table.text("usual_variant"),
                         .secrets = table.texts("secrets"),
                         .variable_prefix = table.text("variable_prefix")};
  if (table.has("variables")) rules.variables = require_type(table["variables"], Value::Type::map);
  const Table store(table["store"]);
  store.allow({"variable", "folders", "default_name"});
  rules.store = {store.text("variable"), store.texts("folders"), store.text("default_name")};
  const Table groups(runtime["inert"]);
  for (const auto& [reason, names] : runtime.entries("inert")) {
    for (const std::string& name : groups.texts(reason)) rules.inert.push_back(bare_name(name));
  }
  return rules;
}

void read_members(const Table& members, Contract& runtime) {
  members.allow({"draft", "adapters", "peers"});
  if (members.has("draft")) {
    const Table draft(members["draft"]);
    draft.allow({"path", "has_manifest", "takes", "gives", "keeps"});
    runtime.draft = {parse_expression(draft.required("path")),
                     optional_expression(draft, "has_manifest"), read_expressions(draft, "takes"),
                     read_expressions(draft, "gives"), draft.texts("keeps")};
  }
  if (members.has("adapters")) {
    const Table adapters(members["adapters"]);
    adapters.allow({"paths"});
    runtime.adapters = {optional_expression(adapters, "paths")};
  }
  if (members.has("peers")) {
    const Table peers(members["peers"]);
    peers.allow({"side", "gives"});
    runtime.peers = {parse_expression(peers.required("side")), read_expressions(peers, "gives")};
  }
}

// Reads what families and runtimes have in common.
Contract read_common(const Table& table, const std::vector<std::string>& other_keys) {
  table.allow(other_keys + std::vector<std::string>{"about", "extends", "define", "indices", "axes",
                                                    "rules", "files", "layer_prefixes", "weights",
                                                    "outer_weights", "packings", "example_base"});
  for (const char* key :
       {"rules", "tensors", "operands", "operations", "quantities", "weights", "flags"}) {
    if (table[key].is(Value::Type::map) && table[key].map().size() > limits::entries) {
      refuse_at(table[key], fmt::format("there may be at most {} {}", limits::entries, key));
    }
  }
  Contract contract{.about = table.text("about"),
                    .layer_prefixes = table.texts("layer_prefixes"),
                    .layer_weights = read_tensors(table, "weights"),
                    .outer_weights = read_tensors(table, "outer_weights")};
  if (table.has("example_base"))
    contract.example_base = require_type(table["example_base"], Value::Type::map);
  contract.definitions = read_expressions(table, "define");
  for (const Quantity& quantity : quantities()) {
    if (const Value& value = table["define"][quantity.name]; !value.is(Value::Type::absent))
      refuse_at(value,
                fmt::format("`{}` is a quantity, so it does not go under `define`", quantity.name));
  }
  for (const auto& [name, value] : table.entries("indices")) {
    contract.indices[name] = parse_expression(value);
  }
  for (const auto& [name, value] : table.entries("axes")) {
    contract.axes[name] = read_axis(name, Table(value));
  }
  const auto rules = table.entries("rules");
  contract.rules.reserve(rules.size());
  for (const auto& [name, value] : rules) contract.rules.push_back(read_rule(name, Table(value)));
  for (const auto& [name, value] : table.entries("files")) {
    contract.files.push_back(read_file_kind(name, Table(value)));
  }
  for (const auto& [name, value] : table.entries("packings")) {
    contract.packings.push_back(read_packing(name, Table(value)));
  }
  return contract;
}

}  // namespace

Contract read_family(const std::string& name, const Value& value) {
  std::vector<std::string> defined = {"layer_kind"};
  for (const Quantity& quantity : quantities()) {
    if (quantity.owner == Quantity::Owner::model) defined.emplace_back(quantity.name);
  }
  const Table table(value);
  Contract family =
      read_common(table, defined + std::vector<std::string>{"also", "defaults", "section", "wraps",
                                                            "inner", "stores"});
  family.name = name;
  for (const std::string& key : defined) {
    if (table.has(key)) family.definitions[key] = parse_expression(table[key]);
  }
  for (const auto& [key, fallback] : table.members("defaults")) {
    family.defaults[key] = fallback.from(Origin{.rule = "the default of " + name, .key = key});
  }
  family.stores = read_stores(table);
  family.section = optional_expression(table, "section");
  family.wraps = optional_expression(table, "wraps");
  family.inner_family = table.text("inner");
  return family;
}

Contract read_runtime(const Value& value, const std::string& release) {
  const Table table(value);
  Contract runtime =
      read_common(table, {"format", "name", "verified", "log_signs", "releases", "engine_releases",
                          "versions", "quantities", "tensors", "operands", "entry_points",
                          "operations", "flags", "command_line", "inert", "members", "launch"});
  runtime.name = table.text("name");
  runtime.release = release;
  for (const auto& [name, quantity] : table.members("quantities")) {
    read_quantity(name, quantity, runtime);
  }
  runtime.tensors = read_tensors(table, "tensors");
  runtime.operands = read_tensors(table, "operands");
  for (const auto& [name, entry] : table.entries("entry_points")) {
    runtime.entry_points.push_back(read_entry_point(Table(entry), runtime));
  }
  for (const auto& [name, operation] : table.entries("operations")) {
    runtime.operations.push_back(read_operation(name, Table(operation), runtime));
  }
  for (const auto& [name, flag] : table.entries("flags")) {
    runtime.flags.push_back(read_flag(name, Table(flag)));
  }
  runtime.command_line = read_command_line(table);
  read_members(Table(table["members"]), runtime);
  read_launch_rules(table);  // only for its mistakes; it is used before a release is known
  for (const FileKind& file : runtime.files) {
    if (!file.flag.empty() && std::ranges::count(runtime.flags, file.flag, &Flag::name) == 0) {
      refuse_at(table["files"][file.name]["flag"],
                fmt::format("there is no flag `{}`; declare it under `flags`", file.flag));
    }
  }
  return runtime;
}

void check_family_names(const Contract& family) {
  check_names(family, {"keys", "file", "unedited_file", "architecture", "family", "stores"});
}

void check_runtime_names(const Contract& runtime) {
  std::vector<std::string> built_in = runtime.supplied_names();
  built_in.emplace_back("device");
  check_names(runtime, built_in);
}

Dialect read_dialect(const std::string& name, const Value& value) {
  const Table table(value);
  table.allow(
      {"formats", "match", "family", "section", "skip", "nested", "layer_overrides", "example"});
  Table(table["example"]).allow({"family", "keys"});
  Dialect dialect{name,
                  table.texts("formats"),
                  parse_expression(table.required("match")),
                  parse_expression(table.required("family")),
                  optional_expression(table, "section"),
                  optional_expression(table, "skip"),
                  table.texts("nested"),
                  table.text("layer_overrides"),
                  table["example"]};
  check_names(dialect);
  return dialect;
}

}  // namespace kvcontract
