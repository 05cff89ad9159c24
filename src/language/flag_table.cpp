#include "language/flag_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "language/release_numbers.h"
#include "readers/table.h"

namespace kvcontract {
namespace {

constexpr std::pair<const char*, ReleaseRange ParserHabits::*> habit_names[] = {
    {"abbreviations", &ParserHabits::abbreviations},
    {"joined_values", &ParserHabits::joined_values},
    {"underscores", &ParserHabits::underscores},
    {"dotted_keys", &ParserHabits::dotted_keys},
    {"dashed_values", &ParserHabits::dashed_values},
    {"attached_values", &ParserHabits::attached_values},
    {"file_beats_flags", &ParserHabits::file_beats_flags},
    {"file_keys_only", &ParserHabits::file_keys_only}};

using Numbers = std::vector<std::int64_t>;

bool starts_with(const Numbers& release, const Numbers& start) {
  return std::ranges::mismatch(start, release).in1 == start.end();
}

FlagRow read_names(const Table& table) {
  return {.names = table.texts("names"),
          .negations = table.texts("negations"),
          .variable = table.text("variable"),
          .key = table.text("key")};
}

void read_count(const Table& table, FlagRow& row) {
  if (table["count"].is(Value::Type::integer) && table["count"].integer() >= 0) {
    row.least_values = row.most_values = table["count"].integer();
  } else if (table.has("count")) {
    const int form = table.choice("count", {"?", "*", "+"});
    row.least_values = form == 2 ? 1 : 0;
    row.most_values = form == 0 ? 1 : SIZE_MAX;
  }
}

}  // namespace

const std::string& FlagRow::name() const {
  const auto is_long = [](const std::string& each) { return each.starts_with("--"); };
  if (const auto found = std::ranges::find_if(names, is_long); found != names.end()) return *found;
  return !names.empty() ? names[0] : key.empty() ? variable : key;
}

const FlagRow& Spelling::row() const { return table->row(row_position); }

FlagTable::FlagTable(const Value& file) {
  const Table table(file);
  table.allow({"format", "flags_of", "releases", "parser", "types", "flags"});
  releases_ = table.texts("releases");
  if (releases_.empty()) refuse_at(file, "this table needs `releases`");
  if (!std::ranges::is_sorted(releases_, {}, release_numbers))
    refuse_at(table["releases"], "releases must be listed from the oldest to the newest");
  for (const std::string& release : releases_) written_numbers_.push_back(written_numbers(release));

  const Table parser(table["parser"]);
  std::vector<std::string> habits;
  for (const auto& [name, habit] : habit_names) {
    habits.emplace_back(name);
    const bool is_range = parser[name].is(Value::Type::map);
    if (is_range) Table(parser[name]).allow({"since", "until"});
    if (is_range || parser.flag(name)) habits_.*habit = range_of(parser[name]);
  }
  parser.allow(habits);
  for (const auto& [name, type] : table.members("types")) types_.emplace(name, FlagType(type));
  written_rows_ = table.items("flags", Value::Type::map);
  for (std::size_t position = 0; position < written_rows_.size(); ++position)
    add_spellings(read_names(Table(written_rows_[position])), position);
}

FlagTable::FlagTable(const Contract& runtime, const FlagTable* generated)
    : releases_{runtime.release},
      written_numbers_{written_numbers(runtime.release)},
      habits_{.joined_values = {0, 0}, .underscores = {0, 0}, .dotted_keys = {0, 0}} {
  types_.emplace("json", FlagType(Value::Map{{"kind", "json"}, {"about", "JSON"}}));
  const auto is_generated = [&](const std::string& name) {
    return generated != nullptr && generated->spellings().contains(bare_name(name));
  };
  for (const Flag& flag : runtime.flags) {
    const std::size_t count = flag.takes == Flag::Takes::nothing ? 0 : 1;
    FlagRow row{.names = {"--" + flag.name},
                .least_values = count,
                .most_values = count,
                .type = &types_.at(flag.takes == Flag::Takes::json ? "json" : ""),
                .releases = {0, 0}};
    bool has_variable = false;
    for (const std::string& alias : flag.aliases) {
      if (alias.starts_with('-')) row.names.push_back(alias);
    }
    for (const std::string& alias : flag.aliases) {
      has_variable = has_variable || !alias.starts_with('-');
      if (alias.starts_with('-') || (std::isupper(alias[0]) != 0 && is_generated(alias))) continue;
      FlagRow variable = row;
      variable.names.clear();
      variable.variable = alias;
      add(variable);
    }
    // Beside a table, an entry with a variable declares only that.
    if (generated == nullptr || (!has_variable && std::ranges::none_of(row.names, is_generated)))
      add(row);
  }
}

ReleaseRange FlagTable::range_of(const Value& table) const {
  const int newest = static_cast<int>(releases_.size()) - 1;
  if (!table.is(Value::Type::map)) return {0, newest};
  const Table range(table);
  return {range.choice("since", releases_),
          range.has("until") ? range.choice("until", releases_) : newest};
}

void FlagTable::check_rows() const {
  for (std::size_t position = 0; position < written_rows_.size(); ++position) row(position);
}

const FlagRow& FlagTable::row(std::size_t position) const {
  if (const auto known = rows_.find(position); known != rows_.end()) return known->second;
  const Value& written = written_rows_[position];
  FlagRow read = read_row(Table(written));
  if (read.name().empty()) refuse_at(written, "this table needs `names`, `variable` or `key`");
  read.releases = range_of(written);
  return rows_.emplace(position, std::move(read)).first->second;
}

FlagRow FlagTable::read_row(const Table& table) const {
  table.allow({"names", "negations", "variable", "key", "count", "type", "choices", "refusal",
               "since", "until"});
  FlagRow row = read_names(table);
  const auto type = types_.find(table.text("type"));
  if (type == types_.end())
    refuse_at(table["type"], fmt::format("there is no type `{}`", table.text("type")));
  row.type = &type->second;
  read_count(table, row);
  row.choices = table.texts("choices");
  row.refusal = table.text("refusal");
  return row;
}

void FlagTable::add_spellings(const FlagRow& row, std::size_t position) {
  const auto spell = [&](Spelling::Kind kind, const std::string& text) {
    if (!text.empty()) by_bare_name_.emplace(bare_name(text), Spelling{kind, text, this, position});
  };
  for (const std::string& name : row.names) spell(Spelling::Kind::flag, name);
  for (const std::string& name : row.negations) spell(Spelling::Kind::negation, name);
  spell(Spelling::Kind::variable, row.variable);
  spell(Spelling::Kind::key, row.key);
}

void FlagTable::add(FlagRow row) {
  add_spellings(row, rows_.size());
  rows_.emplace(rows_.size(), std::move(row));
}

std::vector<int> FlagTable::releases_for(const std::string& asked) const {
  const int count = static_cast<int>(releases_.size());
  const Numbers start = written_numbers(asked);
  // "0.5.5" is that release alone, and none of its post-releases.
  const auto same = std::ranges::find(releases_, asked);
  if (same != releases_.end() && start.size() > 2)
    return {static_cast<int>(same - releases_.begin())};
  std::vector<int> found;
  for (int release = count - 1; release >= 0; --release) {
    if (starts_with(written_numbers_[release], start)) found.push_back(release);
  }
  // Later candidates of that release may have gained flags.
  if (!found.empty() && found[0] + 1 < count && releases_[found[0]] != asked &&
      releases_[found[0]].find("rc") != std::string::npos)
    found.insert(found.begin(), found[0] + 1);
  if (!found.empty()) return found;
  const auto later = static_cast<int>(
      std::ranges::upper_bound(releases_, release_numbers(asked), {}, release_numbers) -
      releases_.begin());
  if (later < count) found.push_back(later);
  if (later > 0) found.push_back(later - 1);
  return found;
}

bool FlagTable::covers(const std::string& asked) const {
  const std::vector<int> found = releases_for(asked);
  return found.size() > 1 || starts_with(written_numbers_[found[0]], written_numbers(asked)) ||
         release_numbers(releases_[found[0]]) == release_numbers(asked);
}

}  // namespace kvcontract
