#include "resolve/flag_syntax.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/lists.h"
#include "core/text.h"

namespace kvcontract {
namespace {

bool is_flag(const Spelling& spelling) {
  return spelling.kind == Spelling::Kind::flag || spelling.kind == Spelling::Kind::negation;
}

std::string with_dashes(std::string name) {
  if (name.starts_with("--")) std::ranges::replace(name, '_', '-');
  return name;
}

}  // namespace

bool FlagSyntax::Release::has(ReleaseRange ParserHabits::*habit) const {
  return (table->habits().*habit).has(position);
}

const Spelling* FlagSyntax::Release::find(const std::string& name, Spelling::Kind kind) const {
  const bool is_lenient = has(&ParserHabits::underscores);
  for (auto [entry, end] = table->spellings().equal_range(bare_name(name)); entry != end; ++entry) {
    const Spelling& spelling = entry->second;
    if (spelling.kind == kind && spelling.row().releases.has(position) &&
        (is_lenient ? with_dashes(spelling.text) == with_dashes(name) : spelling.text == name))
      return &spelling;
  }
  return nullptr;
}

std::vector<const Spelling*> FlagSyntax::Release::completions(const std::string& typed) const {
  const std::string start = has(&ParserHabits::underscores) ? with_dashes(typed) : typed;
  const std::string bare = bare_name(start);
  std::vector<const Spelling*> found;
  for (auto entry = table->spellings().lower_bound(bare);
       entry != table->spellings().end() && entry->first.starts_with(bare); ++entry) {
    const Spelling& spelling = entry->second;
    const auto is_same = [&](const Spelling* other) {
      return other->row_position == spelling.row_position && other->kind == spelling.kind;
    };
    if (is_flag(spelling) && spelling.row().releases.has(position) &&
        spelling.text.starts_with(start) && std::ranges::none_of(found, is_same))
      found.push_back(&spelling);
  }
  return found;
}

const Spelling* FlagSyntax::Release::find_flag(const std::string& name) const {
  for (const auto kind : {Spelling::Kind::flag, Spelling::Kind::negation}) {
    if (const Spelling* whole = find(name, kind)) return whole;
  }
  if (!has(&ParserHabits::abbreviations)) return nullptr;
  const std::vector<const Spelling*> wholes = completions(name);
  return wholes.size() == 1 ? wholes[0] : nullptr;
}

std::optional<FlagMatch> FlagSyntax::Release::match(const std::string& word) const {
  const std::size_t equals = has(&ParserHabits::joined_values) ? word.find('=') : std::string::npos;
  const std::string name = word.substr(0, equals);
  FlagMatch match{.spelling = find_flag(name),
                  .takes_dashed_value = has(&ParserHabits::dashed_values)};
  if (equals != std::string::npos) match.value = word.substr(equals + 1);
  if (match.spelling != nullptr) return match;

  if (const std::size_t dot = name.find('.');
      dot != std::string::npos && has(&ParserHabits::dotted_keys)) {
    match.spelling = find_flag(name.substr(0, dot));
    match.member = name.substr(dot + 1);
    if (match.spelling != nullptr && match.spelling->row().type->kind() == FlagType::Kind::json)
      return match;
  }
  if (!has(&ParserHabits::attached_values) || word.size() < 3 || word[1] == '-') return {};
  const Spelling* letter = find(word.substr(0, 2), Spelling::Kind::flag);
  if (letter == nullptr || letter->row().most_values == 0) return {};
  return FlagMatch{.spelling = letter, .value = word.substr(2)};
}

FlagSyntax::FlagSyntax(const Library& library, const Contract& runtime,
                       const std::optional<std::string>& release)
    : runtime_(runtime),
      generated_(library.flag_table(runtime.command_line.table)),
      label_(runtime.name) {
  if (generated_ != nullptr) {
    const std::string asked = release.value_or(generated_->releases().back());
    std::vector<int> positions = generated_->releases_for(asked);
    if (!release) positions.resize(1);
    for (const int position : positions) releases_.push_back({generated_, position});
    is_complete_ = generated_->covers(asked);
    label_ += ' ' + (is_complete_ ? asked : generated_->releases()[positions[0]]);
  }
  releases_.push_back({&library.declared_flags(runtime), 0});
}

std::vector<FlagMatch> FlagSyntax::match_word(const std::string& word) const {
  std::vector<FlagMatch> matches;
  for (const Release& release : releases_) {
    if (auto match = release.match(word)) matches.push_back(std::move(*match));
  }
  matches.erase(std::unique(matches.begin(), matches.end()), matches.end());
  return matches;
}

std::vector<FlagMatch> FlagSyntax::match_variable(const std::string& name) const {
  std::vector<FlagMatch> matches;
  for (const Release& release : releases_) {
    if (const Spelling* spelling = release.find(name, Spelling::Kind::variable))
      matches.push_back({spelling});
  }
  return matches;
}

std::vector<FlagMatch> FlagSyntax::match_key(const std::string& key) const {
  std::vector<FlagMatch> matches;
  for (const Release& release : releases_) {
    if (const Spelling* spelling = release.find(key, Spelling::Kind::key)) {
      matches.push_back({spelling});
    } else if (!release.has(&ParserHabits::file_keys_only) && key.find('=') == std::string::npos) {
      if (auto match = release.match("--" + key)) matches.push_back(std::move(*match));
    }
  }
  if (has_table() || !matches.empty()) return matches;
  matches = match_variable(key);
  return matches.empty() ? match_word('-' + key) : matches;
}

std::string FlagSyntax::hint_at_release(const std::string& name) const {
  const FlagTable& table = *releases_[0].table;
  int newest = -1;
  for (auto [entry, end] = table.spellings().equal_range(bare_name(name)); entry != end; ++entry) {
    const FlagRow& row = entry->second.row();
    if (row.refusal.empty()) newest = std::max(newest, row.releases.last);
  }
  if (newest < 0) return {};
  return fmt::format("; {1} has it, so if that is what you run, give --runtime {0}@{1}",
                     runtime_.name, table.releases()[newest]);
}

std::string FlagSyntax::hint_from_table(const std::string& name) const {
  const Release& release = releases_[0];
  for (auto [entry, end] = release.table->spellings().equal_range(bare_name(name)); entry != end;
       ++entry) {
    const Spelling& spelling = entry->second;
    if (spelling.row().releases.has(release.position)) {
      if (spelling.kind == Spelling::Kind::key && name.starts_with('-'))
        return fmt::format("; `{}` is a key of its file of settings", spelling.text);
      if (is_flag(spelling) && !name.starts_with('-') && release.has(&ParserHabits::file_keys_only))
        return fmt::format("; `{}` is only a flag", spelling.text);
      return fmt::format("; did you mean `{}`?", spelling.text);
    }
  }
  if (std::string hint = hint_at_release(name); !hint.empty()) return hint;
  if (!release.has(&ParserHabits::abbreviations)) return {};
  std::vector<std::string> wholes;
  for (const Spelling* whole : release.completions(name)) wholes.push_back('`' + whole->text + '`');
  return wholes.size() < 2 ? "" : "; it could be short for " + listed(wholes, "or", 3);
}

std::string FlagSyntax::hint_for(const std::string& name) const {
  for (const Flag& flag : runtime_.flags) {
    const bool is_key = !name.starts_with('-');
    if (!contains(flag.elsewhere, with_dashes(is_key ? "--" + name : name))) continue;
    const auto own = releases_[0].table->spellings().find(bare_name(flag.name));
    const bool is_listed = own != releases_[0].table->spellings().end();
    const std::string text = is_listed ? own->second.text : "--" + flag.name;
    return fmt::format("; {} calls it `{}`", runtime_.name,
                       text.substr(is_key ? text.find_first_not_of('-') : 0));
  }
  if (std::string hint = hint_from_table(name); !hint.empty()) return hint;
  const std::string stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  if (stem != name && !match_word(stem).empty()) return "; put a space before its value";

  // Short names are all near one another.
  constexpr std::size_t shortest_near_miss = 6;
  if (name.size() < shortest_near_miss) return {};
  std::vector<std::string> known;
  for (const Release& release : releases_) {
    for (const auto& [bare, spelling] : release.table->spellings()) {
      if (spelling.row().releases.has(release.position))
        known.push_back(name.starts_with('-') || !is_flag(spelling) ? spelling.text : bare);
    }
  }
  return did_you_mean(with_dashes(name), known);
}

}  // namespace kvcontract
