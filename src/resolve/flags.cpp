#include "resolve/flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/lists.h"
#include "core/text.h"
#include "readers/dotted_keys.h"
#include "readers/table.h"
#include "readers/words.h"
#include "resolve/flag_uses.h"

namespace kvcontract {
namespace {

// Gives every value within `value` the flag as its origin, which quotes only that value.
Value placed_at(const Value& value, const Origin& flag, const std::string& path) {
  Origin own = flag;
  if (!path.empty()) {
    own.key += (own.key.empty() ? "" : ".") + path;
    own.flag += ' ' + path + (value.is(Value::Type::map) ? "" : '=' + value.plain());
  }
  if (value.is(Value::Type::list)) {
    Value::List items;
    for (const Value& item : value.list()) items.push_back(placed_at(item, own, ""));
    return Value(items).from(own);
  }
  if (!value.is(Value::Type::map)) return value.from(own);
  Value::Map members;
  const std::string parent = path.empty() ? "" : path + '.';
  for (const auto& [key, member] : value.map())
    members.emplace(key, placed_at(member, flag, parent + key));
  return Value(members).from(own);
}

// "a.b=int:8,c=str:x". Absent if the text has another form.
Value assignments_in(const std::string& text) {
  Value::Map flat;
  for (const std::string_view item : split(text, ',')) {
    const std::size_t equals = item.find('=');
    const std::size_t colon = item.find(':', equals);
    if (colon == std::string_view::npos) return {};
    const std::string word(item.substr(colon + 1));
    flat[std::string(item.substr(0, equals))] =
        item.substr(equals).starts_with("=str:") ? word : typed_word(word);
  }
  return nest_dotted_keys(flat, "");
}

// All by which a contract may call it.
std::vector<std::string> names_of(const FlagUse& use) {
  if (use.spelling == nullptr) return {use.name};
  const FlagRow& row = use.spelling->row();
  std::vector<std::string> names = row.names;
  if (use.read.value == Value(false))
    names.insert(names.end(), row.negations.begin(), row.negations.end());
  names.insert(names.end(), {row.key, row.variable});
  std::erase(names, "");
  return names;
}

const Flag* modelled_as(const Contract& runtime, const std::vector<std::string>& names) {
  for (const Flag& flag : runtime.flags) {
    for (const std::string& name : names) {
      const auto is_name = [&](const std::string& own) { return is_same_name(own, name); };
      if (is_name(flag.name) || std::ranges::any_of(flag.aliases, is_name)) return &flag;
    }
  }
  return nullptr;
}

bool reads_member(const Expression& expression, const std::string& name) {
  return (expression.kind == Expression::Kind::key && expression.name == name) ||
         std::ranges::any_of(expression.operands,
                             [&](const Expression& each) { return reads_member(each, name); });
}

// YAML joins a line that is indented by mistake to the value above, where a rule would quote it.
bool is_folded(const FlagUse& use) {
  const Value& value = use.read.value;
  return value.is(Value::Type::text) && use.value_place.span &&
         use.value_place.span->byte_count < value.text().size() &&
         words_in(value.text()).size() > 1;
}

bool is_modelled_for(const Flag& flag, const Value& value) {
  if (flag.only) return contains(*flag.only, value.plain());
  return !value.is_number() || ((!flag.least.is_known() || value.real() >= flag.least.real()) &&
                                (!flag.most.is_known() || value.real() <= flag.most.real()));
}

class FlagClassifier {
 public:
  explicit FlagClassifier(const FlagSyntax& syntax)
      : syntax_(syntax), runtime_(syntax.runtime()), rules_(runtime_.command_line) {}

  RuntimeFlags classify(const FlagUses& uses) {
    result_.model = uses.model;
    result_.unknown_model = uses.unknown_model;
    for (const Unknown& word : uses.unknown_words) leave_unknown("what flags there are", word);
    for (const FlagUse& use : uses.all) add(use);
    for (const InputError& stray : uses.strays)
      refuse({.rule = "unknown-flag", .message = stray.what(), .labels = {{stray.origin(), ""}}});
    for (const InputError& error : uses.not_understood)
      result_.unchecked.push_back(blocked_by(error));

    result_.values = Value(values_).from(Origin{.flag = "the runtime's flags"});
    for (const Flag& flag : runtime_.flags) {
      const Value& value = result_.values[flag.name];
      if (!value.is_known()) continue;
      if (!is_modelled_for(flag, value)) leave_value_unmodelled(*last_uses_.at(flag.name), value);
      if (flag.overrides_model) {
        result_.model_overrides =
            merged(result_.model_overrides, require_type(value, Value::Type::map));
      }
    }
    return std::move(result_);
  }

 private:
  bool is_inert(const std::vector<std::string>& names, const std::string& member = "") const {
    return std::ranges::any_of(names, [&](const std::string& name) {
      return rules_.is_inert(member.empty() ? name : name + '.' + member);
    });
  }

  void add(const FlagUse& use) {
    const std::vector<std::string> names = names_of(use);
    const auto is_among = [&](const std::vector<std::string>& list) {
      return std::ranges::find_first_of(names, list) != names.end();
    };
    if (use.spelling == nullptr) return add_unknown(use);
    const Flag* flag = modelled_as(runtime_, names);
    if (!use.read.refusal.empty()) {
      const bool is_secret = is_among(rules_.secrets) && !use.words.empty();
      return refuse_value(use, flag, is_secret ? "needs a value that starts with no dash" : "");
    }
    if (!use.read.caution.empty()) {
      result_.findings.push_back({.rule = "flag-value",
                                  .severity = Severity::warning,
                                  .message = fmt::format("`{}` {}", use.name, use.read.caution),
                                  .labels = {{use.value_place, ""}}});
    }
    if (is_among(rules_.model_flags) && (use.read.value.is_known() || !use.unknown.name.empty())) {
      result_.model = Value(use.read.value.plain())
                          .from(use.value_place.span ? use.value_place : use.name_place);
      result_.unknown_model = use.unknown;
    }
    if (contains(names, rules_.revision_flag) && use.read.value.has_content())
      result_.revision = use.read.value.plain();
    if (flag != nullptr) return set(*flag, use, names);
    if (is_among(rules_.model_flags) || use.read.value.is(Value::Type::absent)) return;
    if (is_inert(names)) return pass_over(use);
    const bool has_inert_members = std::ranges::any_of(
        names, [&](const std::string& name) { return rules_.has_inert_members(name); });
    if (has_inert_members && use.read.value.is(Value::Type::map))
      return check_members(use, names, use.read.value, {}, "");
    leave_unmodelled(use, use.spelling->row().name());
  }

  void add_unknown(const FlagUse& use) {
    const bool is_variable = use.source == FlagUse::Source::variable;
    if (is_variable || !syntax_.has_table()) {
      if (is_inert({use.name})) return pass_over(use);
      if (syntax_.is_complete() && rules_.never_reads(use.name, runtime_.release)) {
        return result_.unchecked.push_back(
            {Unchecked::Kind::skipped, use.name,
             fmt::format("{} does not read it{}", syntax_.label(), syntax_.hint_for(use.name))});
      }
      return leave_unmodelled(use, use.name, syntax_.hint_for(use.name));
    }
    const bool is_joined =
        !use.words.empty() && use.words[0] != use.name && !syntax_.match_word(use.name).empty();
    const char* noun = use.source == FlagUse::Source::file ? "setting" : "flag";
    refuse({.rule = "unknown-flag",
            .message = is_joined ? fmt::format("{} takes no `=` after `{}`; put a space there",
                                               syntax_.label(), use.name)
                                 : fmt::format("{} has no {} `{}`{}", syntax_.label(), noun,
                                               use.name, syntax_.hint_for(use.name)),
            .labels = {{use.name_place, ""}}});
  }

  void refuse_value(const FlagUse& use, const Flag* flag, const std::string& other_words) {
    const bool is_removed = !use.spelling->row().refusal.empty();
    const bool has_own_rule = flag != nullptr && !flag->refused_as.empty();
    Finding finding{.rule = has_own_rule ? flag->refused_as
                            : is_removed ? "unknown-flag"
                                         : "flag-value",
                    .message = fmt::format("in {}, `{}` {}", syntax_.label(), use.name,
                                           other_words.empty() ? use.read.refusal : other_words),
                    .labels = {{use.name_place, ""}}};
    if (is_removed) finding.message += syntax_.hint_at_release(use.spelling->text);
    Cause cause{.confidence = Confidence::certain};
    for (const FileKind& kind : runtime_.files) {
      for (const auto& [quantity, read] : kind.reads) {
        if (flag != nullptr && kind.format == "flags" && reads_member(read, flag->name))
          cause.constraint.push_back(quantity);
      }
    }
    if (!cause.constraint.empty()) finding.causes = {cause};
    refuse(std::move(finding));
  }

  // Without the release's own table, its parser may take what we do not.
  void refuse(Finding finding) {
    if (syntax_.is_complete()) return result_.findings.push_back(std::move(finding));
    const Origin& place = finding.labels[0].origin;
    const char* caveat = syntax_.has_table() ? "we lack the flags of this release, and " : "";
    result_.unchecked.push_back(
        unmodelled(place.key.empty() ? finding.rule : place.key, caveat + finding.message, place));
  }

  void pass_over(const FlagUse& use) {
    result_.unchecked.push_back({Unchecked::Kind::skipped, use.name, "no bearing on the verdict"});
  }

  void leave_unmodelled(const FlagUse& use, const std::string& name, const std::string& hint = "") {
    const auto is_listed = [&](const Unchecked& item) { return item.subject == name; };
    if (std::ranges::any_of(result_.unchecked, is_listed)) return;
    result_.unchecked.push_back(unmodelled(
        name, fmt::format("the contract of {} does not model `{}`{}", runtime_.name, name, hint),
        use.name_place));
  }

  void leave_unknown(const std::string& question, const Unknown& unknown) {
    result_.unchecked.push_back(
        unmodelled(unknown.name, fmt::format("we cannot tell {}, as {}", question, unknown.reason),
                   unknown.place));
  }

  void leave_value_unmodelled(const FlagUse& use, const Value& value) {
    const std::string& name = use.spelling->row().name();
    result_.unchecked.push_back(
        unmodelled(name,
                   fmt::format("the contract of {} does not model `{}{}{}`", runtime_.name, name,
                               name.starts_with('-') ? ' ' : '=', value.plain()),
                   use.value_place));
  }

  void check_members(const FlagUse& use, const std::vector<std::string>& names, const Value& value,
                     const std::vector<std::string>& modelled, const std::string& parent) {
    for (const auto& [key, member] : value.map()) {
      const std::string path = parent + key;
      if (contains(modelled, path) || member.is(Value::Type::null) || is_inert(names, path))
        continue;
      if (member.is(Value::Type::map)) {
        check_members(use, names, member, modelled, path + '.');
      } else {
        leave_unmodelled(use, use.spelling->row().name() + '.' + path);
      }
    }
  }

  void set(const Flag& flag, const FlagUse& use, const std::vector<std::string>& names) {
    Value value = use.read.value;
    if (use.source == FlagUse::Source::file && flag.takes == Flag::Takes::value && is_folded(use))
      value = Value::unknown();
    if (value.is(Value::Type::unknown) && flag.if_unknown.is_known())
      value = flag.if_unknown.from(use.value_place);
    if (value.is(Value::Type::unknown)) {
      if (!use.unknown.name.empty()) {
        // Its default could break a rule that its value keeps.
        values_[flag.name] = value.from(use.value_place);
        return leave_unknown(fmt::format("what value `{}` gets", use.name), use.unknown);
      }
      values_.erase(flag.name);
      result_.unchecked.push_back(blocked_by(
          InputError(use.name_place,
                     fmt::format("we cannot tell what value `{}` gets; write it out", use.name))));
      return;
    }
    if (flag.only_spelt_out && !use.words.empty() && use.words[0] != use.spelling->text) {
      result_.unchecked.push_back(blocked_by(InputError(
          use.name_place, fmt::format("{} would pass over this; write `{}`, a space and the value",
                                      runtime_.name, use.spelling->text))));
    }
    if (flag.takes == Flag::Takes::assignment) {
      value = assignments_in(value.plain());
      if (!value.is_known()) return refuse_value(use, &flag, "must look like KEY=TYPE:VALUE");
    }
    if (flag.takes == Flag::Takes::json &&
        use.spelling->row().type->kind() != FlagType::Kind::json && value.is(Value::Type::text)) {
      value = json_or_word(value.text());
    }
    if (!flag.members.empty() && value.is(Value::Type::map))
      check_members(use, names, value, flag.members, "");
    result_.modelled_words.insert(result_.modelled_words.end(), use.words.begin(), use.words.end());

    // A file's own values keep their places.
    if (value.origin() == nullptr || value.origin()->file.empty()) {
      Origin place = use.value_place;
      if (value.is(Value::Type::map)) {
        place.flag = use.words.empty() ? "" : use.name.substr(0, use.name.find('.'));
        place.key = flag.overrides_model ? "" : "--" + flag.name;
      }
      value = placed_at(value, place, "");
    }
    // Assignments and members add up, and otherwise the last one wins.
    const FlagUse* earlier = std::exchange(last_uses_[flag.name], &use);
    Value& slot = values_[flag.name];
    if (use.sets_member && syntax_.members_beat_whole() && slot.is_known() &&
        (!earlier->sets_member || earlier->spelling != use.spelling)) {
      result_.findings.push_back(
          {.rule = "flag-value",
           .severity = Severity::warning,
           .message = fmt::format("`{}` replaces all that `{}` sets", use.name, earlier->name),
           .labels = {{use.name_place, ""}},
           .fix = {"give every member in the same way"}});
      slot = {};
    }
    if (flag.adds_up && slot.is_known() && value.is_known()) {
      Origin both = value.origin_or();
      both.flag = slot.origin_or().flag + ' ' + both.flag;
      value = Value(slot.plain() + ',' + value.plain()).from(both);
    }
    const bool adds = flag.takes == Flag::Takes::assignment || use.sets_member ||
                      use.spelling->kind == Spelling::Kind::key;
    slot = adds ? merged(slot, value) : value;
    if (!slot.is_known()) values_.erase(flag.name);
  }

  const FlagSyntax& syntax_;
  const Contract& runtime_;
  const CommandLineRules& rules_;
  Value::Map values_;
  std::map<std::string, const FlagUse*> last_uses_;  // of each modelled flag
  RuntimeFlags result_;
};

}  // namespace

RuntimeFlags read_runtime_flags(const FlagSyntax& syntax, const std::vector<Word>& words,
                                const std::vector<Value>& files) {
  const LaunchLine line = read_launch_line(words, syntax.runtime().command_line);
  return FlagClassifier(syntax).classify(read_flag_uses(syntax, line, files));
}

bool is_modelled(const FlagSyntax& syntax, const std::string& flag) {
  std::vector<std::string> names{flag};
  for (const FlagMatch& match : syntax.match_word(flag)) {
    if (is_same_name(match.spelling->text, flag))  // and not merely its start
      std::ranges::copy(match.spelling->row().names, std::back_inserter(names));
  }
  return modelled_as(syntax.runtime(), names) != nullptr;
}

bool is_mostly_flags(const FlagSyntax& syntax, const Value& keys) {
  // A hint costs a search of every flag, so a long file is judged by its first unknown keys.
  int hints_left = 32;
  const auto is_flag = [&](const auto& member) {
    return !syntax.match_key(member.first).empty() ||
           (hints_left-- > 0 && !syntax.hint_for(member.first).empty());
  };
  const auto flag_count = std::ranges::count_if(keys.map(), is_flag);
  return syntax.has_table() ? 2 * flag_count > std::ssize(keys.map()) : flag_count > 0;
}

}  // namespace kvcontract
