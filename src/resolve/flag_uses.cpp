#include "resolve/flag_uses.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "core/lists.h"
#include "core/text.h"
#include "core/utf8.h"
#include "readers/input.h"
#include "readers/table.h"
#include "readers/words.h"
#include "resolve/flag_swallowing.h"

namespace kvcontract {
namespace {

// Where `name` last stands on the line, up to the end of `place`. What is said of a flag's name
// must not show its value.
Origin place_of_name(Origin place, const std::string& name, bool is_within) {
  place.key = name;
  if (place.file.empty()) place.flag = name;
  if (!place.span) return place;
  TextSpan& span = *place.span;
  const std::size_t found = is_within ? span.line_text->find(name, span.first_byte)
                                      : span.line_text->rfind(name, span.first_byte);
  span.first_byte = found == std::string::npos ? 0 : found;
  span.byte_count = found == std::string::npos ? 0 : name.size();
  return place;
}

bool looks_like_flag(const std::string& word) {
  return word.size() > 1 && word.starts_with('-') && !typed_word(word).is_number();
}

// By quotes, or by a web page that it was pasted from.
void refuse_if_mangled(const std::string& name, const Origin& place) {
  if (name.find_first_of(" \t\n") != std::string::npos) {
    throw InputError(place_of_name(place, name.substr(0, name.find_first_of(" \t\n")), true),
                     "this is quoted with what follows it; give each flag and value as a word of "
                     "its own, or all of them as one string");
  }
  if (!is_ascii(name))
    throw InputError(place, "this is not ASCII; type its dashes and spaces again");
}

// A gate would be less strict than it seems.
void refuse_if_own_option(const std::string& name, const Origin& place) {
  constexpr std::string_view own[] = {"--",       "--contracts", "--format", "--headers-only",
                                      "--output", "--runtime",   "--set",    "--shape",
                                      "--strict"};
  if (!contains(own, name)) return;
  throw InputError(place,
                   "this is an option of kvcontract; put it before the `--`, or in "
                   "kvcontract.toml give it a key of its own");
}

// Keeps the first reading that a parser takes, or else the newest release's refusal. One that
// `is_longer` takes more words, and so explains more. Returns whether this one was kept.
bool offer(const FlagMatch& match, FlagValue read, FlagUse& use, bool is_longer = false) {
  const bool is_better = read.refusal.empty() && (is_longer || !use.read.refusal.empty());
  if (use.spelling != nullptr && !is_better) return false;
  use.spelling = match.spelling;
  use.sets_member = !match.member.empty();
  use.read = std::move(read);
  return true;
}

// Base64 ends in `=`, and would be quoted as a variable's name.
bool is_padded_secret(const std::string& word) {
  const std::size_t equals = word.find('=');
  const bool is_variable_name =
      word.find('_') < equals &&
      std::ranges::none_of(word, [](unsigned char c) { return std::islower(c) != 0; });
  return !is_variable_name && word.find_first_not_of('=', equals) == std::string::npos;
}

void decline_if_swallowing(std::span<const Word> values, const std::string& owner,
                           const Origin& place, const FlagSyntax& syntax, FlagUses& out) {
  const std::string noun = swallowed_by(values, syntax);
  if (noun.empty()) return;
  out.not_understood.emplace_back(
      place, fmt::format("{} would take {} as part of its value; check the spaces, dashes and "
                         "backslashes there",
                         owner, noun));
}

// `--port ${PORT:-}` has no value only because we run a script with no environment.
void doubt_empty_value(FlagUse& use) {
  if (use.read.refusal.empty() || !use.spelling->row().refusal.empty() || !use.name_place.span ||
      use.spelling->row().most_values == 0)
    return;
  const std::string& last = use.words.back();
  if (!last.empty() && last != use.name && last != use.name + '=') return;
  const TextSpan& name = *use.name_place.span;
  const std::string& line = *name.line_text;
  const std::size_t dollar = line.find_first_not_of(" \t=\",", name.first_byte + name.byte_count);
  if (name.byte_count == 0 || dollar == std::string::npos || line[dollar] != '$') return;
  const auto first =
      line.begin() + static_cast<std::ptrdiff_t>(dollar) + (line[dollar + 1] == '{' ? 2 : 1);
  const std::string variable(first, std::find_if(first, line.end(), [](unsigned char c) {
                               return std::isalnum(c) == 0 && c != '_';
                             }));
  if (variable.empty()) return;
  use.read = {Value::unknown()};
  use.unknown = {variable, fmt::format("`{0}` is empty; give it with --env {0}=VALUE", variable),
                 use.name_place};
}

class WordReader {
 public:
  WordReader(const FlagSyntax& syntax, const LaunchLine& line, FlagUses& out)
      : syntax_(syntax), rules_(syntax.runtime().command_line), line_(line), out_(out) {
    for (const Word& word : line.words) {
      if (word.kind != Word::Kind::comment) {
        words_.push_back(word);
        continue;
      }
      out.not_understood.emplace_back(
          place_of_name(word.place, "#", true),
          "a shell would drop the flags after this comment; remove it, or put it on a line that "
          "no backslash continues");
    }
  }

  void read() {
    while (next_ < words_.size()) {
      const Word& word = words_[next_++];
      if (starts_with_unicode_dash(word.text) || looks_like_flag(word.text)) {
        read_flag(word);
      } else if (is_assignment(word.text) && !is_padded_secret(word.text)) {
        read_variable(word);
      } else if (!read_bare_word(word)) {
        return;
      }
    }
  }

 private:
  static FlagUse use_of(const Word& word) {
    const std::string name = word.text.substr(0, word.text.find('='));
    return {
        .name = name, .name_place = place_of_name(word.place, name, true), .words = {word.text}};
  }

  void add(FlagUse use, const Word& last_word) {
    const bool is_joined = use.words.size() == 1 && last_word.value_place.span;
    use.value_place = is_joined ? last_word.value_place : last_word.place;
    for (const Word& word : std::span(words_).subspan(next_ - use.words.size(), use.words.size())) {
      if (use.unknown.name.empty()) use.unknown = word.unknown;
    }
    use.value_place.key = use.name;
    use.value_place.flag = join(use.words, " ");
    out_.all.push_back(std::move(use));
  }

  void read_variable(const Word& word) {
    FlagUse use = use_of(word);
    use.source = FlagUse::Source::variable;
    if (line_.has_command && next_ > line_.words_before_command) {
      out_.strays.emplace_back(
          use.name_place,
          fmt::format("after the command, `{}` is an argument and no variable; put it "
                      "before the command",
                      use.name));
      return;
    }
    const Word value{word.text.substr(use.name.size() + 1), word.kind};
    decline_if_swallowing({&value, 1}, '`' + use.name + '`', use.name_place, syntax_, out_);
    for (const FlagMatch& match : syntax_.match_variable(use.name))
      offer(match, value_of_words(match, {&value, 1}), use);
    add(std::move(use), word);
  }

  // Without a command, variables may stand anywhere among the flags. One ends a list of values.
  bool is_variable(const std::string& word, const std::string& flag) const {
    if (!is_assignment(word)) return false;
    const std::string name = word.substr(0, word.find('='));
    if (!syntax_.match_variable(name).empty() || rules_.is_inert(name)) return true;
    return !rules_.is_secret(flag) && name.find('_') != std::string::npos &&
           std::ranges::none_of(name, [](unsigned char c) { return std::islower(c) != 0; });
  }

  std::size_t count_values(const FlagRow& row, bool takes_dashed_value) const {
    std::size_t count = 0;
    for (; count < row.most_values && next_ + count < words_.size(); ++count) {
      const Word& word = words_[next_ + count];
      const bool is_needed = count < row.least_values;
      if (looks_like_flag(word.text) && !(is_needed && takes_dashed_value)) break;
      // An expansion may hold more flags, but right after a secret's flag it is the secret.
      const bool may_be_flags =
          word.kind == Word::Kind::expansion && !(count == 0 && rules_.is_secret(row.name()));
      if (!is_needed && (may_be_flags || is_variable(word.text, row.name()))) break;
    }
    return count;
  }

  void read_flag(const Word& word) {
    FlagUse use = use_of(word);
    if (!word.unknown.name.empty() && use.name.find('$') != std::string::npos) {
      out_.unknown_words.push_back(word.unknown);
      next_ +=
          count_values({.names = {use.name}, .least_values = 0, .most_values = SIZE_MAX}, false);
      return;
    }
    refuse_if_mangled(use.name, use.name_place);
    const std::vector<FlagMatch> matches = syntax_.match_word(word.text);
    if (!word.is_of_launch_file &&
        std::ranges::none_of(matches, [&](const auto& m) { return m.spelling->text == use.name; }))
      refuse_if_own_option(use.name, use.name_place);

    std::size_t taken = 0;
    for (const FlagMatch& match : matches) {
      const std::size_t count =
          match.value ? 0 : count_values(match.spelling->row(), match.takes_dashed_value);
      const Word joined{match.value.value_or(""), word.kind};
      const std::span<const Word> values =
          match.value ? std::span(&joined, 1) : std::span<const Word>(words_).subspan(next_, count);
      if (offer(match, value_of_words(match, values), use, count > taken)) taken = count;
    }
    if (matches.empty()) {
      const FlagRow any{.names = {use.name}, .least_values = 0, .most_values = SIZE_MAX};
      if (use.name == word.text) taken = count_values(any, false);
    } else if (taken < use.spelling->row().least_values && next_ < words_.size() &&
               !use.read.refusal.empty() && rules_.is_secret(use.spelling->row().name()) &&
               syntax_.match_word(words_[next_].text).empty()) {
      ++taken;  // a secret that starts with a dash, which must not be quoted as a flag
    }
    if (use.spelling != nullptr && use.read.refusal.empty()) {
      const Word joined{word.text.substr(std::min(use.name.size() + 1, word.text.size())),
                        word.kind};
      decline_if_swallowing(
          taken == 0 ? std::span(&joined, 1) : std::span<const Word>(words_).subspan(next_, taken),
          '`' + use.name + '`', use.name_place, syntax_, out_);
    }
    for (std::size_t index = 0; index < taken; ++index) use.words.push_back(words_[next_++].text);
    if (word.is_of_launch_file) doubt_empty_value(use);
    add(std::move(use), words_[next_ - 1]);
  }

  bool names_model(const Word& word) const {
    if (!rules_.takes_model || out_.model.is_known() || word.text.empty() || expands_to_many(word))
      return false;
    if (!line_.has_command)
      return next_ == 1 && (word.text.find('/') != std::string::npos || !is_missing(word.text));
    // Once a flag names the model, a variable is more likely to hold more flags.
    return word.kind == Word::Kind::literal || !has_model_flag();
  }

  bool has_model_flag() const {
    return std::ranges::any_of(words_, [&](const Word& word) {
      return contains(rules_.model_flags, word.text.substr(0, word.text.find('=')));
    });
  }

  // Returns false if the words that follow cannot be taken for the runtime's.
  bool read_bare_word(const Word& word) {
    const auto is_flag = [](const FlagUse& use) { return use.source != FlagUse::Source::variable; };
    const bool follows_flag = !out_.all.empty() && is_flag(out_.all.back());
    Origin place = follows_flag ? out_.all.back().name_place : place_of_name(word.place, "", true);
    if (place.file.empty() && !follows_flag) place = {.flag = "the runtime's flags"};

    if (names_model(word)) {
      out_.model = Value(word.text).from(word.place.span ? word.place : place);
      out_.unknown_model = word.unknown;
      decline_if_swallowing({&word, 1}, "the model's name", place, syntax_, out_);
      if (line_.takes_only_flags && !has_model_flag()) {
        out_.strays.emplace_back(
            out_.model.origin_or(),
            fmt::format("this command takes no model as a bare word; put {} before it",
                        listed(rules_.model_flags, "or")));
      }
    } else if (!word.unknown.name.empty()) {
      out_.unknown_words.push_back(word.unknown);
    } else if (word.kind == Word::Kind::expansion) {
      out_.not_understood.emplace_back(
          place, "a shell would expand a word here to flags that we cannot see; write them out");
    } else if (!line_.has_command && std::ranges::none_of(out_.all, is_flag)) {
      std::vector<std::string> starts{"a flag"};
      for (const std::string& launcher : rules_.launchers) starts.push_back('`' + launcher + '`');
      out_.not_understood.emplace_back(
          place, fmt::format("the words for {} must start with {}", syntax_.runtime().name,
                             listed(starts, "or")));
      return false;
    } else {
      out_.strays.emplace_back(
          place, follows_flag
                     ? fmt::format("`{}` is followed by a word too many", out_.all.back().name)
                     : "the command is followed by a word that is no flag");
      while (next_ < words_.size() && !looks_like_flag(words_[next_].text)) ++next_;
    }
    return true;
  }

  const FlagSyntax& syntax_;
  const CommandLineRules& rules_;
  const LaunchLine& line_;
  FlagUses& out_;
  std::vector<Word> words_;
  std::size_t next_ = 0;
};

// In `{api-key: a,b}`, YAML takes the rest of the secret for a key with no value.
const Value::Map::value_type* secret_beside(const Value& stated, const Value& keys,
                                            const CommandLineRules& rules) {
  const auto line_of = [](const Value& value) {
    return value.origin_or().span.value_or(TextSpan()).line;
  };
  const auto secret = std::ranges::find_if(keys.map(), [&](const auto& member) {
    return line_of(member.second) == line_of(stated) && rules.is_secret(member.first);
  });
  return secret == keys.map().end() ? nullptr : &*secret;
}

// Returns false for a key that is not to be judged as a flag.
bool screen_key(const FlagUse& use, const Value& keys, const FlagSyntax& syntax, FlagUses& out) {
  const Value& stated = keys[use.name];
  if (use.spelling == nullptr) {
    const auto* secret = stated.is(Value::Type::null)
                             ? secret_beside(stated, keys, syntax.runtime().command_line)
                             : nullptr;
    if (secret == nullptr) return true;
    out.strays.emplace_back(place_of_name(secret->second.origin_or(), secret->first, false),
                            fmt::format("`{}` is followed by a word too many", secret->first));
    return false;
  }
  if (std::ranges::count(syntax.runtime().files, bare_name(use.spelling->row().name()),
                         &FileKind::flag) > 0) {
    out.not_understood.emplace_back(
        use.name_place,
        "the server does not read a file that its file of settings names; move "
        "those settings here");
    return false;
  }
  if (stated.is(Value::Type::text) && use.read.refusal.empty()) {
    const Word value{stated.text()};
    decline_if_swallowing({&value, 1}, '`' + use.name + '`', use.name_place, syntax, out);
  }
  return true;
}

void read_keys(const FlagSyntax& syntax, const Value& keys, FlagUses& out) {
  std::map<const FlagRow*, Value> seen;
  for (const auto& [key, stated] : keys.map()) {
    FlagUse use{.source = FlagUse::Source::file,
                .name = key,
                .name_place = place_of_name(stated.origin_or(), key, false),
                .value_place = stated.origin_or()};
    for (const FlagMatch& match : syntax.match_key(key))
      offer(match, value_of_key(match, stated), use);
    if (!screen_key(use, keys, syntax, out)) continue;
    if (use.spelling != nullptr && !use.sets_member) {
      if (const auto [earlier, added] = seen.emplace(&use.spelling->row(), stated);
          !added && earlier->second != stated) {
        throw InputError(use.name_place,
                         fmt::format("`{}` is given twice with different values, here and at {}",
                                     bare_name(use.spelling->row().name()),
                                     earlier->second.origin_or().place()));
      }
    }
    out.all.push_back(std::move(use));
  }
}

}  // namespace

FlagUses read_flag_uses(const FlagSyntax& syntax, const LaunchLine& line,
                        const std::vector<Value>& files) {
  FlagUses uses;
  WordReader(syntax, line, uses).read();
  for (const Value& keys : files) read_keys(syntax, keys, uses);
  std::ranges::stable_sort(uses.all, {}, [&](const FlagUse& use) {
    const bool is_last = use.source == FlagUse::Source::file && syntax.file_beats_flags();
    if (use.sets_member && syntax.members_beat_whole()) return 4;
    return is_last ? 3 : static_cast<int>(use.source);
  });
  return uses;
}

}  // namespace kvcontract
