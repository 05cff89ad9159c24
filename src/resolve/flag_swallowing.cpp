#include "resolve/flag_swallowing.h"

#include <algorithm>

#include "core/text.h"
#include "readers/words.h"
#include "resolve/launch_line.h"

namespace kvcontract {
namespace {

// No-break spaces are among what is not ASCII.
bool is_gap(char c) { return static_cast<unsigned char>(c) > '~' || c <= ' '; }

// The flag whose whole name starts the text, up to a gap, an `=` or a member; empty if none does.
std::string flag_starting(std::string_view text, const FlagSyntax& syntax) {
  constexpr std::size_t most_name_bytes = 80;
  text = text.substr(0, most_name_bytes);
  const auto end = std::ranges::find_if(text, [](char c) { return is_gap(c) || c == '='; });
  const std::string name(text.begin(), end);
  for (const FlagMatch& match : syntax.match_word(name)) {
    if (bare_name(match.spelling->text) == bare_name(name.substr(0, name.find('.'))))
      return match.spelling->text;
  }
  return {};
}

// One dash may join the parts of a name, so a short flag counts only after a gap or before a
// number.
std::string swallowed_in(std::string_view text, bool precedes_number, const FlagSyntax& syntax) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    const bool starts_word = at == 0 || is_gap(text[at - 1]);
    if (starts_word && starts_with_unicode_dash(rest) && rest.size() > 3 && !is_gap(rest[3]))
      return "a dash that is not ASCII";
    if (!rest.starts_with('-') || !(starts_word || precedes_number || rest.starts_with("--")))
      continue;
    if (const std::string flag = flag_starting(rest, syntax); !flag.empty())
      return "the flag `" + flag + '`';
  }
  return {};
}

}  // namespace

bool starts_with_unicode_dash(std::string_view text) {
  constexpr std::string_view dashes[] = {"\u2010", "\u2011", "\u2012", "\u2013", "\u2014",
                                         "\u2015", "\u2212", "\uFE58", "\uFE63", "\uFF0D"};
  return std::ranges::any_of(dashes, [&](std::string_view dash) { return text.starts_with(dash); });
}

bool expands_to_many(const Word& word) {
  constexpr std::string_view signs[] = {"$@", "$*", "${@", "${*", "[@]", "[*]"};
  return word.kind == Word::Kind::expansion && std::ranges::any_of(signs, [&](auto sign) {
           return word.text.find(sign) != word.text.npos;
         });
}

std::string swallowed_by(std::span<const Word> values, const FlagSyntax& syntax) {
  std::vector<Word> parts;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const Word& value = values[index];
    if (expands_to_many(value)) return "words that we cannot see";
    // JSON, a template and a substitution have texts of their own.
    if (value.kind != Word::Kind::literal || value.text.starts_with('{')) continue;
    const bool precedes_number =
        index + 1 < values.size() && typed_word(values[index + 1].text).is_number();
    if (std::string noun = swallowed_in(value.text, precedes_number, syntax); !noun.empty())
      return noun;
    for (std::string& part : words_in(value.text)) parts.push_back({std::move(part)});
  }
  for (std::size_t index = 0; index < parts.size(); ++index) {
    // A server may be named after its program.
    const std::size_t least_words = index == 0 ? 2 : 1;
    if (command_length(std::span(parts).subspan(index), syntax.runtime().command_line) >=
        least_words)
      return "a second command";
  }
  return {};
}

}  // namespace kvcontract
