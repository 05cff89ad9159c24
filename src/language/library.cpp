#include "language/library.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/error.h"
#include "core/lists.h"
#include "core/quantity.h"
#include "core/text.h"
#include "language/built_in.h"
#include "language/contract_checks.h"
#include "language/contract_reader.h"
#include "language/includes.h"
#include "language/limits.h"
#include "language/manifest_reader.h"
#include "language/overrides.h"
#include "language/rule_examples.h"
#include "readers/table.h"
#include "readers/toml.h"

namespace kvcontract {

namespace {

namespace fs = std::filesystem;

const std::string root_runtime = "base";

bool mentions(std::string_view text, const std::string& part) {
  return text.find(part) != std::string_view::npos;
}

// A built-in `match` always names a top-level key of the file that it recognises. So a contract
// whose text names none of the document's keys need not be parsed.
bool may_match(std::string_view contract_text, const Document& document) {
  if (!mentions(contract_text, fmt::format("format = \"{}\"", document.format))) return false;
  if (!document.signatures.empty() || !mentions(contract_text, "\nmatch = ")) return true;
  if (!document.keys.is(Value::Type::map)) return false;
  for (std::size_t at = 0; (at = contract_text.find("\nmatch = ", at)) != std::string_view::npos;
       ++at) {
    const std::string_view match = contract_text.substr(at, contract_text.find("\n[", at) - at);
    for (const auto& [key, value] : document.keys.map()) {
      if (mentions(match, '.' + key) || mentions(match, '"' + key)) return true;
    }
  }
  return false;
}

std::vector<std::string> names_of_every_model() {
  std::vector<std::string> names = {"keys",   "file",       "unedited_file", "architecture",
                                    "family", "layer_kind", "stores"};
  for (const Quantity& quantity : quantities()) {
    if (quantity.owner == Quantity::Owner::model) names.emplace_back(quantity.name);
  }
  return names;
}

std::vector<std::string> toml_files_under(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const fs::path& path = entry->path();
    const bool is_other =
        path.filename() == "kvcontract.toml" || path.filename() == "pyproject.toml";
    if (in_lower_case(path.extension()) == ".toml" && !is_other) paths.push_back(path);
  }
  if (error) throw InputError({.file = folder}, "cannot be listed: " + error.message());
  if (paths.empty())
    throw InputError({.file = folder}, "holds no contracts, which are .toml files");
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

const Value& Library::Source::parsed() {
  if (!table.is_known())
    table = with_included_parts(built_in ? built_in_keys(path) : parse_toml(text, path));
  return table;
}

Library::Library(const std::vector<std::string>& folders) : folders_(folders) {
  for (const std::string& folder : folders) {
    for (const std::string& path : toml_files_under(folder)) {
      add_users(path, read_toml_text(path));
    }
  }
  finish();
}

Library::Library(const std::string& path, std::string text) {
  add_users(path, std::move(text));
  finish();
}

void Library::add_users(const std::string& path, std::string text) {
  Source source{
      .path = path, .text = users_texts_.emplace_back(std::move(text)), .built_in = false};
  const Table table(source.parsed());
  if (table.has("flags_of")) {
    auto flags = std::make_unique<FlagTable>(source.parsed());
    flags->check_rows();
    flag_sources_[table.text("flags_of")].table = std::move(flags);
    return;
  }
  source.runtime_name = table.text("name");
  sources_.push_back(std::move(source));
}

void Library::finish() {
  for (const EmbeddedFile& file : built_in_contracts()) {
    if (file.path.starts_with("contracts/flags/")) {
      flag_sources_.try_emplace(fs::path(file.path).stem(), FlagSource{std::string(file.path)});
      continue;
    }
    const bool is_runtime = file.path.substr(0, file.path.rfind('/')) == "contracts/runtimes";
    if (!is_runtime && !file.path.starts_with("contracts/models/")) continue;
    sources_.push_back({.path = std::string(file.path),
                        .text = file.text,
                        .runtime_name = is_runtime ? fs::path(file.path).stem().string() : ""});
  }
  for (Source& source : sources_) {
    if (source.built_in && !source.path.ends_with("/dialects.toml")) continue;
    for (const auto& [name, table] : Table(source.parsed()).entries("dialects")) {
      dialects_.push_back(read_dialect(name, table));
    }
  }
  check_files(false);
}

void Library::check_built_in() const {
  for (const auto& [name, source] : flag_sources_) flag_table(name)->check_rows();
  check_files(true);
}

void Library::check_files(bool built_in) const {
  ContractChecker checker(*this);
  for (std::size_t index = 0; index < sources_.size(); ++index) {
    Source& source = sources_[index];
    if (source.built_in != built_in) continue;
    if (source.runtime_name.empty()) {
      check_families(index, checker);
      continue;
    }
    const Runtime& own = *find_runtime(source.runtime_name, index, 0);
    for (const std::string& release : own.release_names())
      check_runtime_names(own.contract(release));
    checker.check_runtime(source.parsed(), own);
    for (const std::string& release : own.release_names()) {
      const std::string& flags = own.contract(release).command_line.table;
      if (flags.empty() || flag_sources_.contains(flags)) continue;
      refuse_at(own.table()["command_line"]["table"],
                fmt::format("there is no table of flags `{}`", flags));
    }
  }
  for (const WrittenRule& rule : written_rules(*this, built_in ? files() : users_files())) {
    if (has_examples(rule)) check_example_names(*this, rule);
  }
}

void Library::check_families(std::size_t source, ContractChecker& checker) const {
  std::vector<std::string> allowed = {"format", "dialects"};
  for (const Dialect& dialect : dialects_) allowed.push_back(dialect.name);
  const Table file(sources_[source].parsed());
  if (file.has("manifests_of")) return check_manifest_file(*this, sources_[source].parsed());
  file.allow(allowed);
  for (const auto& [name, table] : file.entries("dialects")) ContractChecker::check_dialect(table);
  for (const Dialect& dialect : dialects_) {
    const auto families = file.members(dialect.name);
    if (families.size() > limits::families) {
      refuse_at(families[limits::families].second,
                fmt::format("a file may hold at most {} families", limits::families));
    }
    // These are not kept, as each holds a copy of all that it inherits.
    for (const auto& [name, own] : families) {
      int base_count = 0;
      const Value inherited = inherited_table(dialect.name, {source, name}, 0, base_count);
      const Contract family = read_family(name, overridden(inherited, own));
      check_family_names(family);
      checker.check_family(own, inherited, family);
    }
  }
}

std::optional<Library::FamilyPlace> Library::find_family(const std::string& dialect,
                                                         const std::string& name,
                                                         std::size_t first_source) const {
  // A built-in file is parsed only if its text names the family, as searching costs a thousandth of
  // parsing.
  const std::string header = fmt::format("\n[{}.{}]", dialect, name);
  const std::string quoted = '"' + name + '"';
  const std::string folder = "contracts/models/" + dialect;
  for (const std::string& clue : {header, quoted}) {
    for (std::size_t index = first_source; index < sources_.size(); ++index) {
      Source& source = sources_[index];
      if (source.built_in && !(source.path.starts_with(folder) && mentions(source.text, clue)))
        continue;
      const Value& families = source.parsed()[dialect];
      if (families[name].is_known()) return FamilyPlace{index, name};
      if (!families.is(Value::Type::map)) continue;
      for (const auto& [other, table] : families.map()) {
        const std::vector<std::string> aliases = Table(table).texts("also");
        if (contains(aliases, name)) return FamilyPlace{index, other};
      }
    }
  }
  return std::nullopt;
}

Value Library::inherited_table(const std::string& dialect, const FamilyPlace& place, int depth,
                               int& base_count) const {
  const Value own = sources_[place.source].parsed()[dialect][place.name];
  Value table;
  for (const Value& base : Table(own).items("extends", Value::Type::text)) {
    const std::size_t colon = base.text().find(':');
    const bool is_foreign = colon != std::string::npos;
    const std::string its_dialect = is_foreign ? base.text().substr(0, colon) : dialect;
    const std::string name = is_foreign ? base.text().substr(colon + 1) : base.text();
    const auto found = find_family(its_dialect, name, base == place.name ? place.source + 1 : 0);
    if (!found) {
      refuse_at(base, fmt::format("there is no {} family `{}`{}", its_dialect, name,
                                  did_you_mean(name, family_names(its_dialect))));
    }
    if (depth == limits::base_depth)
      refuse_at(base, "these families extend each other in a circle");
    if (++base_count > limits::bases) {
      refuse_at(base, fmt::format("a family may extend at most {} others in all", limits::bases));
    }
    table = merged(table, family_table(its_dialect, *found, depth + 1, base_count));
  }
  return table;
}

Value Library::family_table(const std::string& dialect, const FamilyPlace& place, int depth,
                            int& base_count) const {
  return overridden(inherited_table(dialect, place, depth, base_count),
                    sources_[place.source].parsed()[dialect][place.name]);
}

const Contract* Library::family(const std::string& dialect, const std::string& name) const {
  const std::string key = dialect + '.' + name;
  if (const auto known = families_.find(key); known != families_.end()) return &known->second;
  const auto place = find_family(dialect, name, 0);
  if (!place) return nullptr;
  int base_count = 0;
  const Value table = family_table(dialect, *place, 0, base_count);
  return &families_.emplace(key, read_family(name, table)).first->second;
}

std::string_view Library::family_source_text(const std::string& dialect,
                                             const std::string& name) const {
  const auto place = find_family(dialect, name, 0);
  return place ? sources_[place->source].text : std::string_view();
}

std::vector<std::string> Library::family_names(const std::string& dialect) const {
  std::set<std::string> names;
  for (Source& source : sources_) {
    if (!source.runtime_name.empty()) continue;
    for (const auto& [name, table] : Table(source.parsed()).members(dialect)) {
      names.insert(name);
      for (const std::string& alias : Table(table).texts("also")) names.insert(alias);
    }
  }
  return {names.begin(), names.end()};
}

const Runtime* Library::runtime(const std::string& name) const { return find_runtime(name, 0, 0); }

const FlagTable* Library::flag_table(const std::string& name) const {
  const auto found = flag_sources_.find(name);
  if (found == flag_sources_.end()) return nullptr;
  FlagSource& source = found->second;
  if (!source.table) source.table = std::make_unique<FlagTable>(built_in_keys(source.path));
  return source.table.get();
}

const FlagTable& Library::declared_flags(const Contract& runtime) const {
  return declared_flags_.try_emplace(&runtime, runtime, flag_table(runtime.command_line.table))
      .first->second;
}

Manifests& Library::manifests(const std::string& dialect) const {
  std::shared_ptr<Manifests>& known = manifests_[dialect];
  if (!known) known = std::make_shared<Manifests>(*this, dialect);
  return *known;
}

const Runtime* Library::find_runtime(const std::string& name, std::size_t first_source,
                                     int depth) const {
  for (std::size_t index = first_source; index < sources_.size(); ++index) {
    Source& source = sources_[index];
    if (name.empty() || source.runtime_name != name) continue;
    if (source.runtime) return source.runtime.get();

    const Table table(source.parsed());
    const std::string base_name = table.has("extends") ? table.text("extends") : root_runtime;
    if (depth == limits::base_depth)
      refuse_at(table["extends"], "these runtimes extend each other in a circle");
    const Runtime* base = find_runtime(base_name, base_name == name ? index + 1 : 0, depth + 1);
    if (base == nullptr && table.has("extends")) {
      refuse_at(table["extends"], fmt::format("there is no runtime `{}`{}", base_name,
                                              did_you_mean(base_name, runtime_names())));
    }
    source.runtime = std::make_unique<Runtime>(source.parsed(), base, source.text);
    return source.runtime.get();
  }
  return nullptr;
}

std::vector<std::string> Library::names_defined_in(Source& source) const {
  std::vector<std::string> names;
  for (const Dialect& dialect : dialects_) {
    for (const auto& [family, table] : Table(source.parsed()).members(dialect.name)) {
      for (const char* key : {"define", "files", "indices"}) {
        for (const auto& [name, ignored] : Table(table).members(key)) names.push_back(name);
      }
    }
  }
  return names;
}

bool Library::models_have(const std::string& name) const {
  if (contains(names_of_every_model(), name)) return true;
  return std::ranges::any_of(sources_, [&](Source& source) {
    return source.runtime_name.empty() && mentions(source.text, name) &&
           contains(names_defined_in(source), name);
  });
}

std::vector<std::string> Library::model_names() const {
  std::vector<std::string> names = names_of_every_model();
  for (Source& source : sources_) {
    if (!source.runtime_name.empty()) continue;
    for (const std::string& name : names_defined_in(source)) add_once(names, name);
  }
  return names;
}

std::vector<Library::File> Library::files() const { return first_files(sources_.size()); }

std::vector<Library::File> Library::users_files() const {
  return first_files(std::ranges::count(sources_, false, &Source::built_in));
}

std::vector<Library::File> Library::first_files(std::size_t count) const {
  std::vector<File> all;
  for (std::size_t index = 0; index < count; ++index) {
    Source& source = sources_[index];
    all.push_back({source.parsed(), source.built_in, find_runtime(source.runtime_name, index, 0)});
  }
  return all;
}

std::vector<std::string> Library::runtime_names() const {
  std::set<std::string> names;
  for (const Source& source : sources_) names.insert(source.runtime_name);
  names.erase("");
  names.erase(root_runtime);
  return {names.begin(), names.end()};
}

std::vector<const Runtime*> Library::runtimes_that_may_read(const Document& document) const {
  std::vector<const Runtime*> readers;
  for (const Source& source : sources_) {
    if (source.runtime_name.empty() || (source.built_in && !may_match(source.text, document)))
      continue;
    const Runtime* reader = runtime(source.runtime_name);
    add_once(readers, reader);
  }
  return readers;
}

}  // namespace kvcontract
