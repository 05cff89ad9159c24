// Variables, the commands that change the shell itself, and those whose output we can tell.
#include <algorithm>
#include <filesystem>

#include "core/lists.h"
#include "core/text.h"
#include "launch/launch_files.h"
#include "launch/limits.h"
#include "launch/shell.h"
#include "launch/shell_filters.h"
#include "launch/variables.h"

namespace kvcontract {
namespace {

PlacedWords operands_of(const PlacedWords& words) {
  const auto is_option = [](const PlacedText& word) {
    return word.starts_with("-") && word.size() > 1 && word.size() < 4 &&
           !parse_integer(word.str());
  };
  return {std::find_if_not(words.begin() + 1, words.end(), is_option), words.end()};
}

std::optional<PlacedText> sequence(const PlacedWords& words) {
  std::vector<std::int64_t> numbers;
  PlacedText separator = "\n";
  for (std::size_t at = 1; at < words.size(); ++at) {
    if (words[at].starts_with("-s")) {
      separator = words[at] == "-s" && at + 1 < words.size() ? words[++at] : words[at].sub(2);
      continue;
    }
    const auto number = parse_integer(words[at].str());
    if (!number || *number < 0 || *number > INT32_MAX) return std::nullopt;
    numbers.push_back(*number);
  }
  if (numbers.empty()) return std::nullopt;
  const std::int64_t step = numbers.size() == 3 ? numbers[1] : 1;
  PlacedWords items;
  for (std::int64_t next = numbers.size() == 1 ? 1 : numbers[0]; next <= numbers.back();
       next += step) {
    if (std::ssize(items) == limits::loop_turns) return std::nullopt;
    items.push_back(words.back().derived(std::to_string(next)));
  }
  return joined(items, separator) + "\n";
}

// For formats with no more than %s, %d and \n.
std::optional<PlacedText> formatted(const PlacedWords& operands) {
  if (operands.empty()) return std::nullopt;
  const PlacedText& format = operands[0];
  PlacedText text;
  std::size_t next = 1;
  for (std::size_t at = 0; at < format.size(); ++at) {
    if (format[at] == '%' && (format[at + 1] == 's' || format[at + 1] == 'd')) {
      if (next < operands.size()) text += operands[next++];
      ++at;
    } else if (format[at] == '\\' && format[at + 1] == 'n') {
      text.append('\n', format, ++at);
    } else if (format[at] == '%' || format[at] == '\\') {
      return std::nullopt;
    } else {
      text.append(format, at);
    }
  }
  return next == operands.size() ? std::optional(text) : std::nullopt;
}

// As `read` splits a line. The last of `most` fields has all the rest.
PlacedWords fields_of(const PlacedText& line, const std::string& separators, std::size_t most) {
  std::string spaces = separators;
  std::erase_if(spaces, [](char byte) { return byte != ' ' && byte != '\t' && byte != '\n'; });
  const std::string& text = line.str();
  const std::size_t end = text.find_last_not_of(spaces) + 1;
  PlacedWords fields;
  for (std::size_t at = text.find_first_not_of(spaces); at < end;) {
    const std::size_t stop =
        fields.size() + 1 >= most ? end : std::min(text.find_first_of(separators, at), end);
    fields.push_back(line.sub(at, stop - at));
    at = text.find_first_not_of(spaces, stop);
    if (at < end && separators.find(text[at]) != std::string::npos)
      at = text.find_first_not_of(spaces, at + 1);
  }
  return fields;
}

}  // namespace

const Shell::Variable* Shell::find(const std::string& name) const {
  const auto found = state_.variables.find(name);
  return found == state_.variables.end() ? nullptr : found->second.get();
}

void Shell::set(const std::string& name, Variable value) {
  for (const PlacedText& item : value.items) reading_.spend(item.size());
  const Variable* old = find(name);
  value.is_exported =
      value.is_exported || state_.exports_all || (old != nullptr && old->is_exported);
  state_.variables[name] = std::make_shared<const Variable>(std::move(value));
}

void Shell::run_assignment(const ShellNode& node) {
  const ShellNode* target = node.child("name");
  if (target == nullptr) return doubt(node);
  const ShellNode* index = target->child("index");
  const PlacedText at = text_of(index != nullptr ? target->children[0] : *target);
  const std::string& name = at.str();
  const ShellNode* value = node.child("value");
  const bool is_array = value != nullptr && value->kind == "array";
  const bool appends = node.child("+=") != nullptr;

  PlacedWords items;
  if (is_array) {
    Nodes nodes;
    for (const ShellNode& child : value->children) {
      if (child.is_named || child.kind == "$") nodes.push_back(&child);
    }
    items = words_of(nodes);
  } else {
    items = {value == nullptr ? PlacedText() : value_of(*value)};
    // The script starts nothing as it stands, so what it leaves empty is for its caller to give.
    if (reading_.takes_every_branch && items[0].empty() && !appends)
      items = {reading_.unset_variable(name, at)};
  }
  // A command is better known by the variable that holds its output.
  if (items.size() == 1 && items[0].is_gap() && value != nullptr &&
      text_of(*value).str().find_first_of("(`") != PlacedText::npos && !items[0].gap()->is_unset &&
      items[0].gap()->condition.empty()) {
    Gap named = *items[0].gap();
    named.unknown.reason += ", for `" + name + '`';
    named.unknown.name = name;
    named.is_many = named.is_many || is_array;
    const auto given = reading_.context.given.find(name);
    items = {given != reading_.context.given.end() ? given->second : reading_.gap(named)};
  }

  Variable changed = find(name) != nullptr ? *find(name) : Variable();
  if (!appends && index == nullptr) changed.items.clear(), changed.keys.clear();
  const auto put = [&](const PlacedText& key, const PlacedText& item) {
    auto position = std::ranges::find(changed.keys, key.spelling()) - changed.keys.begin();
    if (!changed.is_associative) position = parse_integer(key.str()).value_or(-1);
    if (position < 0 || position > std::ssize(changed.items)) {
      changed.items = {reading_.gap(name, at, "is filled in a way that we do not follow")};
      changed.keys.resize(changed.is_associative ? 1 : 0);
    } else if (position < std::ssize(changed.items)) {
      changed.items[position] = item;
    } else {
      changed.items.push_back(item);
      if (changed.is_associative) changed.keys.push_back(key.spelling());
    }
  };
  if (index != nullptr && !is_array) {
    put(value_of(*index), items[0]);
  } else if (is_array && changed.is_associative) {
    for (const PlacedText& item : items) {
      const std::size_t end = item.str().find("]=");
      if (end != PlacedText::npos) put(item.sub(1, end - 1), item.sub(end + 2));
    }
  } else if (is_array || changed.items.empty()) {
    changed.items.insert(changed.items.end(), items.begin(), items.end());
  } else {
    changed.items[0] += items[0];
  }
  set(name, std::move(changed));
}

// `options` are those of `declare`, with an `l` for `local`.
void Shell::declare(const std::string& name, const std::string& options) {
  const auto has = [&](char option) { return options.find(option) != std::string::npos; };
  if (has('l') && !hidden_.empty()) {
    hidden_.back().emplace(name, find(name) != nullptr ? state_.variables[name] : nullptr);
    if (name == "@" || !has('=')) state_.variables.erase(name);
  }
  if (has('u')) state_.variables.erase(name);
  if (!has('x') && !has('A')) return;
  Variable changed = find(name) != nullptr ? *find(name) : Variable();
  changed.is_exported = changed.is_exported || has('x');
  if (has('A') && !changed.is_associative) changed = {.is_associative = true};
  set(name, std::move(changed));
}

void Shell::run_declaration(const ShellNode& node) {
  const std::string_view keyword = node.children[0].kind;
  std::string options = keyword == "export"     ? "x"
                        : keyword == "unset"    ? "u"
                        : keyword == "readonly" ? ""
                                                : "l";
  for (std::size_t index = 1; index < node.children.size(); ++index) {
    const ShellNode& child = node.children[index];
    if (child.kind == "variable_assignment" && !child.children.empty()) {
      const std::string target = text_of(child.children[0]).str();
      const std::string name = target.substr(0, target.find('['));
      declare(name, options + '=');
      run_assignment(child);
      continue;
    }
    for (const PlacedText& word : words_of({&child})) {
      Environment assigned;
      if (word.sub(0, word.str().find('=')).gap() != nullptr) {
        export_from_files(text_of(child));
      } else if (word.starts_with("-")) {
        if (word == "-n" && options == "l")
          doubt(node, "we do not follow a reference to a variable");
        options += word.str().find('A') != PlacedText::npos ? "A" : "";
        options += word.str().find('x') != PlacedText::npos ? "x" : "";
        if (word == "-g") std::erase(options, 'l');
      } else if (assign(word, assigned)) {
        declare(assigned.begin()->first, options);
        set(assigned.begin()->first, assigned.begin()->second);
      } else {
        declare(word.str(), options);
      }
    }
  }
}

// As in `export $(grep -v '^#' .env | xargs)`.
void Shell::export_from_files(const PlacedText& substitution) {
  for (PlacedText word : quoted_words(substitution)) {
    word = word.sub(0, word.str().find_first_of("|)`"));
    const std::optional<PlacedText> text = reading_.file(word, state_.host);
    if (!text) continue;
    Environment variables;
    read_variables(*text, variables, reading_);
    for (const auto& [name, value] : variables) set(name, {.items = {value}, .is_exported = true});
    return;
  }
  state_.host.note_unread(substitution);
}

Environment Shell::exported() const {
  Environment variables;
  for (const auto& [name, variable] : state_.variables) {
    if (!variable->is_exported || variable->items.empty()) continue;
    reading_.spend(variable->items[0].size());
    variables.emplace(name, variable->items[0]);
  }
  return variables;
}

void Shell::print(const PlacedText& text) {
  reading_.spend(text.size());
  if (state_.output) *state_.output += text;
}

std::optional<PlacedText> Shell::printed_by(const Command& command) {
  const std::string& name = command.words[0].str();
  const PlacedWords operands = operands_of(command.words);
  const Site& site = state_.host.site;
  const PlacedText first = operands.empty() ? PlacedText() : operands[0];
  const std::size_t slash = first.str().rfind('/');
  if (name == "echo") return joined(operands) + (contains(command.words, "-n") ? "" : "\n");
  if (name == "printf") return formatted(operands);
  if (name == "getopt" && (command.words.back() == "--" ||
                           (command.words.back().is_gap() && command.words.back().gap()->is_unset)))
    return command.words.back() == "--" ? "--" : "-- " + command.words.back();
  if (name == "seq") return sequence(command.words);
  if (name == "pwd") return site.absolute_path(".");
  if (name == "dirname") return slash == PlacedText::npos ? "." : first.sub(0, slash);
  if (name == "basename" && operands.size() == 1) return first.sub(slash + 1);
  if (name == "realpath" || name == "readlink")
    return first.starts_with("/") ? first : PlacedText(site.absolute_path(".") + '/') + first;
  if (name == "envsubst" && operands.empty() && command.input)
    return interpolated(*command.input, exported(), reading_);
  if (name == "sudo" && command.words.size() > 1 && command.words[1] == "tee")
    return printed_by({{command.words.begin() + 1, command.words.end()}, {}, command.input});
  if (name == "tee" && command.input && operands.size() == 1) {
    write_file(
        first,
        (contains(command.words, "-a") ? reading_.file(first, state_.host).value_or("") : "") +
            *command.input);
    return command.input;
  }
  if (name != "cat" || operands.size() > 1) return std::nullopt;
  if (!operands.empty()) return reading_.file(first, state_.host);
  return command.input ? command.input : state_.input;
}

FileText Shell::file_reader() {
  return [this](const PlacedText& path) { return reading_.file(path, state_.host); };
}

void Shell::write_file(const PlacedText& name, PlacedText text) {
  state_.host.files[state_.host.site.full_path(name.spelling())] =
      std::make_shared<const PlacedText>(std::move(text));
}

// `cp`, `mv` and `sed -i`, where they change a file of variables or a launch file.
void Shell::change_files(const Command& command, const PlacedWords& operands) {
  const PlacedWords& words = command.words;
  const PlacedText& target = words.back();
  const bool edits = words[0] == "sed" && std::ranges::any_of(words, [](const PlacedText& word) {
                       return word.starts_with("-i");
                     });
  const bool copies =
      (words[0] == "cp" || words[0] == "mv") && operands.size() == 2 && !contains(words, "-n");
  if ((!edits && !copies) ||
      (target.str().find("env") == PlacedText::npos && !launch_kind(target.str(), "")))
    return;
  const FileText text_of_file = file_reader();
  if (const std::optional<PlacedText> text =
          edits ? filtered(command, text_of_file) : text_of_file(operands[0])) {
    write_file(target, *text);
  } else if (text_of_file(target)) {
    write_file(target, reading_.gap(target.spelling(), target,
                                    "is changed in a way that we do not follow"));
  }
}

Shell::Outcome Shell::source(const PlacedWords& words) {
  const std::optional<PlacedText> text = reading_.called_file(words[1], state_.host);
  // A virtual environment's script sets the PATH.
  if (words[1].str().ends_with("activate")) return {};
  if (!text || text->is_gap()) {
    state_.host.note_unread(text.value_or(words[1]));
    return {true, true};
  }
  const PlacedText outer =
      std::exchange(own_name_, state_.host.site.absolute_path(words[1].spelling()));
  run_script(*text);
  own_name_ = outer;
  if (state_.flow == Flow::returns) state_.flow = Flow::on;
  return {true, true};
}

void Shell::set_options(const PlacedWords& words) {
  for (auto word = words.begin() + 1; word != words.end(); ++word) {
    const char sign = (*word)[0];
    if (*word == "--" || (sign != '-' && sign != '+'))
      return set("@", Variable{{word + (*word == "--" ? 1 : 0), words.end()}});
    const bool is_long = word->str().ends_with('o') && word + 1 != words.end();
    if (word->str().find('a') != PlacedText::npos || (is_long && word[1] == "allexport"))
      state_.exports_all = sign == '-';
    if (is_long && word[1] == "pipefail") state_.fails_with_any_stage = sign == '-';
    if (is_long) ++word;
  }
}

// `read`, and its kin. The outcome is false at the end of the input.
Shell::Outcome Shell::read_into(const Command& command) {
  const PlacedWords& words = command.words;
  PlacedWords names;
  std::string options;
  for (std::size_t at = 1; at < words.size(); ++at) {
    if (words[at].starts_with("-")) options += words[at].str();
    if (words[at - 1].starts_with("-") && words[at - 1].str().ends_with('d')) {
      options += words[at].empty() ? "" : "?";  // only an empty delimiter is followed
      continue;
    }
    if (!words[at].empty() && name_length(words[at].str()) == words[at].size())
      names.push_back(words[at]);
  }
  const bool fills_array = !(words[0] == "read") || options.find('a') != std::string::npos;
  std::optional<PlacedText> own = command.input;
  std::optional<PlacedText>& input = own ? own : state_.input;
  const bool takes_all = options.find('d') != std::string::npos;
  if (!(words[0] == "read") || !input || options.find_first_not_of("-rad") != std::string::npos ||
      (input->gap() != nullptr && !(takes_all && input->gap()->is_unset)) ||
      (options.find('r') == std::string::npos && input->str().find('\\') != PlacedText::npos)) {
    for (const PlacedText& name : names) {
      set(name.str(), reading_.gap({{name.str(), '`' + name.str() + "` is read as the script runs",
                                     name.place()},
                                    false,
                                    fills_array}));
    }
    return {std::nullopt};
  }
  reading_.spend(input->size() / 16);
  const std::size_t end = takes_all ? PlacedText::npos : input->str().find('\n');
  const Variable* separators = find("IFS");
  const PlacedWords fields = fields_of(
      input->sub(0, end), separators == nullptr ? " \t\n" : joined(separators->items).str(),
      fills_array ? SIZE_MAX : names.size());
  input = end == PlacedText::npos ? PlacedText() : input->sub(end + 1);
  for (std::size_t at = 0; at < names.size(); ++at) {
    set(names[at].str(),
        Variable{fills_array ? fields
                             : PlacedWords{at < fields.size() ? fields[at] : PlacedText()}});
  }
  return {end != PlacedText::npos};
}

std::optional<Shell::Outcome> Shell::run_builtin(const Command& command) {
  const PlacedWords& words = command.words;
  const std::string& name = words[0].str();
  const PlacedWords operands = operands_of(words);
  change_files(command, operands);
  if (name == "true" || name == ":" || name == "false")
    return Outcome{name != "false", reading_.takes_every_branch};
  if (name == "test") return test({words.begin() + 1, words.end()});
  if (name == "eval" && words.size() == 2 && words[1].is_gap()) state_.host.note_unread(words[1]);
  if (name == "eval") return run_script(joined({words.begin() + 1, words.end()}));
  if ((name == "source" || name == ".") && words.size() > 1) return source(words);
  if (name == "getopts" && items_of("@", "@").value_or(PlacedWords()).empty())
    return Outcome{false, true};
  if (name == "read" || name == "mapfile" || name == "readarray" || name == "getopts" ||
      (name == "printf" && contains(words, "-v")))
    return read_into(command);
  if (state_.output && !is_in_condition_) {
    // Where a program is, is as good as its name. Whether it is there cannot be told.
    if (name == "which" ? words.size() == 2
                        : name == "command" && words.size() == 3 && words[1] == "-v") {
      print(words.back() + "\n");
      return Outcome{true, true};
    }
    reading_.spend(command.input ? command.input->size() : 0);
    if (const std::optional<PlacedText> text = filtered(command, file_reader())) {
      print(*text);
      return Outcome{name != "grep" || !text->empty()};
    }
  }
  if (name == "exit" || name == "return" || name == "break" || name == "continue") {
    state_.flow = name == "exit"     ? Flow::exits
                  : name == "return" ? Flow::returns
                  : name == "break"  ? Flow::leaves_loop
                                     : Flow::next_turn;
  } else if (name == "set") {
    set_options(words);
  } else if (name == "let") {
    for (const PlacedText& word : operands) run_script("((" + word + "))");
  } else if (name == "shift") {
    if (find("@") == nullptr) return Outcome();
    PlacedWords rest = find("@")->items;
    const std::int64_t count = operands.empty() ? 1 : parse_integer(operands[0].str()).value_or(1);
    rest.erase(rest.begin(), rest.begin() + std::clamp<std::int64_t>(count, 0, std::ssize(rest)));
    set("@", Variable{rest});
  } else if ((name == "cd" || name == "pushd") && !operands.empty()) {
    state_.host.site.folder = state_.host.site.full_path(operands[0].spelling());
  } else if (const std::optional<PlacedText> text = printed_by(command)) {
    print(*text);
  } else {
    return std::nullopt;
  }
  return Outcome();
}

}  // namespace kvcontract
