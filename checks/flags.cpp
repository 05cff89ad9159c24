#include "checks/flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/lists.h"
#include "core/text.h"
#include "core/utf8.h"
#include "readers/dotted_keys.h"
#include "readers/json.h"
#include "readers/table.h"
#include "readers/words.h"

namespace kvcontract {
namespace {

// Short names are all near one another.
constexpr std::size_t shortest_near_miss = 8;

// Long flags take `_` for `-`.
std::string normal_flag(std::string word) {
  if (word.starts_with("--")) std::replace(word.begin(), word.end(), '_', '-');
  return word;
}

// Gives every value within `value` the flag as its origin.
Value placed_at(const Value& value, const Origin& origin) {
  if (value.is(Value::Type::list)) {
    Value::List items;
    for (const Value& item : value.list()) items.push_back(placed_at(item, origin));
    return Value(items).from(origin);
  }
  if (!value.is(Value::Type::map)) return value.from(origin);
  Value::Map members;
  for (const auto& [key, member] : value.map()) {
    Origin own = origin;
    own.key += (own.key.empty() ? "" : ".") + key;
    members.emplace(key, placed_at(member, own));
  }
  return Value(members).from(origin);
}

// "a.b=int:8,c=str:x"
Value parse_assignments(const std::string& text, const Origin& origin) {
  Value::Map flat;
  for (const std::string_view item : split(text, ',')) {
    const std::size_t equals = item.find('=');
    const std::size_t colon = item.find(':', equals);
    if (colon == std::string_view::npos)
      throw InputError(origin, "this must look like KEY=TYPE:VALUE");
    const std::string word(item.substr(colon + 1));
    flat[std::string(item.substr(0, equals))] =
        item.substr(equals).starts_with("=str:") ? word : typed_word(word);
  }
  return nest_dotted_keys(flat, "");
}

// Python's argparse takes the start of a long flag for the whole. A contract lists only some of its
// runtime's flags, so which one that is cannot be told for certain.
std::string abbreviation_hint(const std::string& name, const std::vector<std::string>& known) {
  const auto whole =
      std::ranges::find_if(known, [&](const std::string& flag) { return flag.starts_with(name); });
  if (!name.starts_with("--") || whole == known.end()) return {};
  return fmt::format("; if it is short for `{}`, spell that out", *whole);
}

// By quotes, or by a web page that it was pasted from. It would be ignored as unknown.
void refuse_if_mangled(const std::string& name, const Origin& origin) {
  if (!name.starts_with('-') && !name.starts_with("\u2013") && !name.starts_with("\u2014")) return;
  if (name.find(' ') != std::string::npos)
    throw InputError(origin, "this is one word; give each flag and value as a word of its own");
  if (!is_ascii(name))
    throw InputError(origin, "this is not ASCII; type its dashes and spaces again");
}

// As a runtime's flag it would be ignored, and a gate would be less strict than it seems.
void refuse_if_own_option(const std::string& name, const Origin& origin) {
  constexpr std::string_view own[] = {"--contracts", "--format", "--headers-only", "--output",
                                      "--runtime",   "--set",    "--shape",        "--strict"};
  if (!contains(own, name)) return;
  throw InputError(origin,
                   "this is an option of kvcontract; put it before the `--`, or in "
                   "kvcontract.toml give it a key of its own");
}

class FlagParser {
 public:
  explicit FlagParser(const Contract& runtime) : runtime_(runtime) {}

  void read_file(const Value& keys) {
    std::map<const Flag*, Value> seen;
    for (const auto& [key, value] : keys.map()) {
      const Flag* flag = find(normal_flag("--" + key));
      if (flag == nullptr) flag = find(key);
      if (flag == nullptr) flag = find('-' + key);
      if (flag == nullptr) {
        ignore(normal_flag("--" + key), *value.origin());
        continue;
      }
      if (const auto [earlier, added] = seen.emplace(flag, value);
          !added && earlier->second != value) {
        refuse_at(value, fmt::format("`{}` is given twice with different values, here and at {}",
                                     flag->name, earlier->second.origin()->place()));
      }
      set(*flag, value.is(Value::Type::text) ? parse(*flag, value.text(), *value.origin()) : value);
    }
  }

  void read_words(const std::vector<std::string>& words) {
    for (auto word = words.begin(); word != words.end(); ++word) {
      const std::size_t equals = word->find('=');
      const std::string name = normal_flag(word->substr(0, equals));
      const Flag* flag = find(name);
      Origin origin{.flag = *word, .key = word->substr(0, equals)};
      refuse_if_mangled(name, origin);
      const bool value_follows = equals == std::string::npos && word + 1 != words.end() &&
                                 (!word[1].starts_with('-') || typed_word(word[1]).is_number());
      const Flag* whole = flag == nullptr ? find(name.substr(0, name.find('.'))) : nullptr;
      if (whole != nullptr && whole->takes == Flag::Takes::json && equals != std::string::npos) {
        set_member(*whole, word->substr(equals + 1), origin);
      } else if (whole != nullptr && whole->takes == Flag::Takes::json && value_follows) {
        origin.flag += ' ' + *++word;
        set_member(*whole, *word, origin);
      } else if (flag == nullptr) {
        refuse_if_own_option(name, origin);
        ignore(name, origin);
        if (value_follows && name.starts_with('-')) ++word;
      } else if (equals != std::string::npos) {
        set(*flag, parse(*flag, word->substr(equals + 1), origin));
      } else if (flag->takes == Flag::Takes::nothing) {
        set(*flag, Value(true).from(origin));
      } else if (value_follows) {
        origin.flag += ' ' + *++word;
        set(*flag, parse(*flag, *word, origin));
      } else {
        throw InputError(origin, "this flag needs a value");
      }
    }
  }

  RuntimeFlags finish() {
    result_.values = Value(values_).from(Origin{.flag = "the runtime's flags"});
    for (const Flag& flag : runtime_.flags) {
      const Value& keys = result_.values[flag.name];
      if (!flag.overrides_model || !keys.is_known()) continue;
      result_.model_overrides =
          merged(result_.model_overrides, require_type(keys, Value::Type::map));
    }
    return result_;
  }

 private:
  const Flag* find(const std::string& word) const {
    for (const Flag& flag : runtime_.flags) {
      if (word == "--" + flag.name || contains(flag.aliases, word)) return &flag;
    }
    return nullptr;
  }

  static Value parse(const Flag& flag, const std::string& text, Origin origin) {
    if (flag.takes == Flag::Takes::value || flag.takes == Flag::Takes::nothing) {
      return typed_word(text).from(origin);
    }
    if (flag.overrides_model) origin.key.clear();
    if (flag.takes == Flag::Takes::assignment)
      return placed_at(parse_assignments(text, origin), origin);
    try {
      return placed_at(parse_json(text, ""), origin);
    } catch (const InputError& error) {
      throw InputError(origin, error.what());
    }
  }

  // Assignments add up, and otherwise the last one wins.
  void set(const Flag& flag, const Value& value) {
    Value& slot = values_[flag.name];
    slot = flag.takes == Flag::Takes::assignment ? merged(slot, value) : value;
  }

  // `--flag.a.b 8` adds {"a": {"b": 8}} to a flag that takes JSON.
  void set_member(const Flag& flag, const std::string& text, Origin origin) {
    const std::string path = origin.key.substr(origin.key.find('.') + 1);
    const bool is_json = text.starts_with('{') || text.starts_with('[');
    const Value member = is_json ? parse(flag, text, origin) : typed_word(text);
    origin.key = flag.overrides_model ? "" : "--" + flag.name;
    Value& slot = values_[flag.name];
    slot = merged(slot, placed_at(nest_dotted_keys({{path, member}}, ""), origin));
  }

  void ignore(const std::string& name, const Origin& origin) {
    result_.ignored.push_back(name);
    const std::string stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    if (find(stem) != nullptr) return warn(name, "; put a space before its value", origin);
    for (const Flag& flag : runtime_.flags) {
      if (contains(flag.elsewhere, name))
        return warn(name, fmt::format("; {} calls it `--{}`", runtime_.name, flag.name), origin);
    }
    if (name.size() < shortest_near_miss) return;
    std::vector<std::string> known;
    for (const Flag& flag : runtime_.flags) {
      known.push_back("--" + flag.name);
      known.insert(known.end(), flag.aliases.begin(), flag.aliases.end());
    }
    std::string hint = did_you_mean(name, known);
    if (hint.empty()) hint = abbreviation_hint(name, known);
    if (!hint.empty()) warn(name, hint, origin);
  }

  void warn(const std::string& name, const std::string& hint, const Origin& origin) {
    result_.near_misses.push_back({.rule = "unknown-flag",
                                   .severity = Severity::warning,
                                   .message = fmt::format("`{}` was ignored{}", name, hint),
                                   .labels = {{origin, ""}}});
  }

  const Contract& runtime_;
  Value::Map values_;
  RuntimeFlags result_;
};

}  // namespace

RuntimeFlags parse_runtime_flags(const Contract& runtime, const std::vector<std::string>& words,
                                 const std::vector<Value>& files) {
  FlagParser parser(runtime);
  for (const Value& keys : files) parser.read_file(keys);
  parser.read_words(words);
  return parser.finish();
}

}  // namespace kvcontract
