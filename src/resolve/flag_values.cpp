#include "resolve/flag_values.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "readers/dotted_keys.h"
#include "readers/json.h"
#include "readers/words.h"

namespace kvcontract {
namespace {

FlagValue refused(const std::string& taken, const std::string& word) {
  constexpr std::size_t most_shown_bytes = 40;
  if (word.empty()) return {.refusal = fmt::format("takes {}, not an empty word", taken)};
  if (words_in(word).size() > 1)
    return {.refusal = fmt::format("takes {}, not several words", taken)};
  if (word.size() > most_shown_bytes) return {.refusal = "takes " + taken};
  return {.refusal = fmt::format("takes {}, not `{}`", taken, word)};
}

FlagValue value_of_word(const FlagRow& row, const std::string& word) {
  const auto reading = row.type->read(word);
  if (!reading)
    return refused(row.type->about().empty() ? "another value" : row.type->about(), word);
  FlagValue result{reading->value};
  if (reading->is_partial)
    result.caution = fmt::format("reads `{}` as {}", word, reading->value.plain());
  if (row.choices.empty() || !reading->value.is_known()) return result;
  for (const std::string& choice : row.choices) {
    if (choice == word ||
        (row.type->kind() == FlagType::Kind::number && typed_word(choice) == reading->value))
      return result;
    if (row.type->ignores_case() && in_lower_case(choice) == in_lower_case(word))
      return {typed_word(choice)};
  }
  FlagValue refusal = refused(listed(row.choices, "or", 12), word);
  refusal.refusal += did_you_mean(word, row.choices);
  return refusal;
}

// `--flag.a.b 8` gives {"a": {"b": 8}}, and `--flag.a+ x,y` gives {"a": ["x", "y"]}.
Value with_member(std::string path, Value member) {
  if (path.ends_with('+') && member.is(Value::Type::text)) {
    Value::List items;
    for (const std::string_view item : split(member.text(), ',')) items.push_back(typed_word(item));
    member = items;
    path.pop_back();
  }
  return nest_dotted_keys({{path, member}}, "");
}

// A parser of whole numbers refuses the 2.0 of a file.
std::string as_python_prints(const Value& value) {
  const std::string text = value.plain();
  return value.is(Value::Type::real) && parse_integer(text) ? text + ".0" : text;
}

}  // namespace

FlagValue value_of_words(const FlagMatch& match, std::span<const Word> words) {
  const FlagRow& row = match.spelling->row();
  if (!row.refusal.empty()) return {.refusal = "is refused; " + row.refusal};
  const bool is_variable = match.spelling->kind == Spelling::Kind::variable;
  if (!is_variable && words.size() > row.most_values) return {.refusal = "takes no value"};
  if (!is_variable && words.size() < row.least_values) {
    return {.refusal = row.least_values == 1 ? "needs a value"
                                             : fmt::format("needs {} values", row.least_values)};
  }
  if (words.empty()) return {match.spelling->kind != Spelling::Kind::negation};
  if (std::ranges::count(words, Word::Kind::expansion, &Word::kind) > 0) return {Value::unknown()};
  if (!match.member.empty()) return {with_member(match.member, json_or_word(words[0].text))};
  if (row.most_values <= 1) return value_of_word(row, words[0].text);
  Value::List items;
  for (const Word& word : words) {
    FlagValue item = value_of_word(row, word.text);
    if (!item.refusal.empty()) return item;
    items.push_back(item.value);
  }
  return {items};
}

FlagValue value_of_key(const FlagMatch& match, const Value& stated) {
  const FlagRow& row = match.spelling->row();
  const bool is_key = match.spelling->kind == Spelling::Kind::key;
  if (!row.refusal.empty()) return value_of_words(match, {});
  if (stated.is(Value::Type::unknown)) return {stated};
  if (!match.member.empty()) return {with_member(match.member, stated)};
  if (stated.is(Value::Type::null)) {
    // A server that turns keys into words spells it as Python does.
    if (is_key || row.most_values == 0 || value_of_word(row, "None").refusal.empty()) return {};
    return {Value::unknown()};
  }
  const bool is_nested = stated.is(Value::Type::map) || stated.is(Value::Type::list);
  if (is_key && (is_nested || stated.is(Value::Type::boolean)) &&
      row.type->kind() != FlagType::Kind::number)
    return {stated};
  if (stated.is(Value::Type::map) && row.type->kind() == FlagType::Kind::json) return {stated};
  if (stated.is(Value::Type::boolean) && !is_key) {
    if (stated.boolean()) return value_of_words(match, {});
    return {row.negations.empty() || match.spelling->kind == Spelling::Kind::negation ? Value()
                                                                                      : false};
  }
  std::vector<Word> words;
  for (const Value& item : stated.is(Value::Type::list) ? stated.list() : Value::List{stated})
    words.push_back({is_key ? item.plain() : as_python_prints(item)});
  if (words.empty()) return {};
  if (words.size() > row.most_values)
    return {.refusal = row.most_values == 0 ? "takes true or false" : "takes one value"};
  return value_of_words(match, words);
}

}  // namespace kvcontract
