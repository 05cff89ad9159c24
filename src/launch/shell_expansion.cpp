// From the words of a script to those that a program gets.
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "core/lists.h"
#include "core/text.h"
#include "launch/limits.h"
#include "launch/shell.h"
#include "launch/variables.h"

namespace kvcontract {

class Shell::Fields {
 public:
  enum class Quoting { none, quotes, document };

  explicit Fields(bool splits) : splits_(splits) {}

  // As it is, even if that is empty.
  void add(const PlacedText& text) { open() += text; }
  void add(const PlacedText& text, std::size_t at) { open().append(text, at); }

  // What an expansion gave, which spaces split unless it is in quotes.
  void add_expanded(const PlacedText& text) {
    for (std::size_t at = 0; at < text.size(); ++at) {
      const bool is_space = std::isspace(static_cast<unsigned char>(text[at])) != 0;
      is_space&& splits_&& quoting == Quoting::none ? end_word() : add(text, at);
    }
  }

  void add_items(const PlacedWords& items, bool are_apart) {
    if (items.empty() && are_apart) had_no_items = true;
    for (const PlacedText& item : items) {
      if (&item != items.data()) are_apart&& splits_ ? end_word() : add_expanded(" ");
      if (quoting != Quoting::none) add({});
      add_expanded(item);
    }
  }

  void end_word() { is_open_ = false; }

  PlacedWords words;
  Quoting quoting = Quoting::none;
  bool had_no_items = false;  // "${empty[@]}" is no word at all

 private:
  PlacedText& open() {
    if (!std::exchange(is_open_, true)) words.emplace_back();
    return words.back();
  }

  bool splits_;
  bool is_open_ = false;
};

namespace {

// The outermost nodes that mean more than their bytes. The grammar splits plain words oddly, and
// misses some `$NAME`s, so those are read from the text.
void add_parts(const ShellNode& node, std::vector<const ShellNode*>& parts) {
  constexpr std::string_view kinds[] = {"ansi_c_string",
                                        "arithmetic_expansion",
                                        "brace_expression",
                                        "command_substitution",
                                        "ERROR",
                                        "expansion",
                                        "process_substitution",
                                        "raw_string",
                                        "string"};
  if (contains(kinds, node.kind)) return parts.push_back(&node);
  for (const ShellNode& child : node.children) add_parts(child, parts);
}

std::vector<const ShellNode*> children_of(const ShellNode& node) {
  std::vector<const ShellNode*> children;
  for (const ShellNode& child : node.children) children.push_back(&child);
  return children;
}

std::size_t parameter_length(std::string_view text, bool is_in_braces) {
  if (const std::size_t length = name_length(text)) return length;
  if (is_in_braces && !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0)
    return std::min(text.find_first_not_of("0123456789"), text.size());
  return text.find_first_of("0123456789@*#?!$-") == 0 ? 1 : 0;
}

bool is_match(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

// As `${value#pattern}` and its three kin do.
PlacedText stripped(const PlacedText& value, const std::string& sign, const std::string& pattern) {
  const std::size_t size = value.size();
  for (std::size_t step = 0; step <= size; ++step) {
    const std::size_t count = sign.size() == 2 ? size - step : step;
    if (sign[0] == '#' && is_match(pattern, value.str().substr(0, count))) return value.sub(count);
    if (sign[0] == '%' && is_match(pattern, value.str().substr(size - count)))
      return value.sub(0, size - count);
  }
  return value;
}

// Empty for an operator or a pattern that is not followed.
std::optional<PlacedText> changed_by(const PlacedText& value, const std::string& sign,
                                     const PlacedText& operand) {
  if (value.gap() != nullptr || operand.gap() != nullptr || value.size() > limits::name_bytes)
    return std::nullopt;
  if (sign[0] == '#' || sign[0] == '%') return stripped(value, sign, operand.str());
  PlacedText changed;
  if (sign == ",," || sign == "^^") {
    for (std::size_t at = 0; at < value.size(); ++at) {
      const auto byte = static_cast<unsigned char>(value[at]);
      changed.append(static_cast<char>(sign == ",," ? std::tolower(byte) : std::toupper(byte)),
                     value, at);
    }
    return changed;
  }
  const std::size_t slash = operand.str().find('/', 1);
  const std::string old = operand.str().substr(0, slash);
  if (sign[0] != '/' || old.empty() || old.find_first_of("*?[#%") != std::string::npos)
    return std::nullopt;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = value.str().find(old, done)) != PlacedText::npos;) {
    changed += value.sub(done, at - done);
    if (slash != PlacedText::npos) changed += operand.sub(slash + 1);
    done = at + old.size();
    if (sign.size() == 1 || changed.size() > limits::script_bytes) break;
  }
  return changed += value.sub(done);
}

// The grammar also ends a here-document at a delimiter that is indented, or that starts a longer
// word. A shell reads on, and takes any server below for text.
bool ends_document(const ShellNode& redirect, const std::string& script) {
  const ShellNode* end = redirect.child("heredoc_end");
  if (end == nullptr || end->end == end->first) return false;
  const char* indent = redirect.child("<<-") == nullptr ? "" : "\t";
  return script[script.find_last_not_of(indent, end->first - 1)] == '\n' &&
         (script[end->end] == '\n' || script[end->end] == ')');
}

}  // namespace

PlacedWords Shell::words_of(const Nodes& nodes) {
  Fields fields(true);
  for (auto first = nodes.begin(); first != nodes.end();) {
    auto end = first + 1;
    const auto goes_on = [&](const ShellNode& before, const ShellNode& next) {
      return next.first == before.end ||
             (next.first == before.end + 2 && script_->text[before.end] == '\\');
    };
    while (end != nodes.end() && goes_on(**(end - 1), **end)) ++end;
    expand({first, end}, (*first)->first, (*(end - 1))->end, fields);
    fields.end_word();
    first = end;
  }
  return std::move(fields.words);
}

PlacedText Shell::value_of(const ShellNode& node) {
  Fields fields(false);
  expand({&node}, node.first, node.end, fields);
  return joined(fields.words);
}

PlacedText Shell::here_document(const ShellNode& redirect) {
  const ShellNode* start = redirect.child("heredoc_start");
  const ShellNode* body = redirect.child("heredoc_body");
  if (start == nullptr || body == nullptr) return {};
  if (!ends_document(redirect, script_->text.str()))
    doubt(redirect,
          "we cannot tell where this here-document ends; its last line must hold the delimiter "
          "alone, with no spaces");
  // The grammar leaves out the first line's indent.
  const std::size_t first = script_->text.str().rfind('\n', body->first - 1) + 1;
  PlacedText text = script_->text.sub(first, body->end - first);
  if (text_of(*start).str().find_first_of("'\"\\") == PlacedText::npos) {
    Fields fields(false);
    fields.quoting = Fields::Quoting::document;
    expand(children_of(*body), first, body->end, fields);
    text = joined(fields.words);
  }
  reading_.spend(text.size());
  if (redirect.child("<<-") == nullptr) return text;
  PlacedWords lines = text.split('\n');
  for (PlacedText& line : lines) line = line.sub(line.str().find_first_not_of('\t'));
  return joined(lines, "\n");
}

void Shell::expand(const Nodes& nodes, std::size_t first, std::size_t end, Fields& out) {
  reading_.spend(end > first ? end - first : 0);
  const PlacedText& text = script_->text;
  Nodes parts;
  for (const ShellNode* node : nodes) add_parts(*node, parts);
  auto part = parts.begin();
  const std::string_view escaped = out.quoting == Fields::Quoting::quotes ? "$`\\\n\"" : "$`\\\n";
  for (std::size_t at = first; at < end;) {
    while (part != parts.end() && ((*part)->end <= at || (*part)->end > end)) ++part;
    if (part != parts.end() && (*part)->first <= at) {
      // Within quotes, the grammar counts the spaces before an expansion as part of it.
      if (std::isspace(static_cast<unsigned char>(text[at])) != 0 && (*part)->kind != "ERROR") {
        out.add_expanded(text.sub(at++, 1));
        continue;
      }
      expand_part(**part, out);
      at = (*part)->end;
      continue;
    }
    const std::string_view rest = std::string_view(text.str()).substr(at + 1, end - at - 1);
    const bool is_plain = out.quoting == Fields::Quoting::none;
    if (text[at] == '\\' && !rest.empty() && (is_plain || escaped.find(rest[0]) != escaped.npos)) {
      if (rest[0] != '\n') out.add(text, at + 1);
      at += 2;
    } else if (const std::size_t length = text[at] == '$' ? parameter_length(rest, false) : 0) {
      expand_name(std::string(rest.substr(0, length)), text.sub(at, length + 1), out);
      at += length + 1;
    } else if (text[at] == '`' || (text[at] == '$' && rest.find_first_of("({") == 0)) {
      out.add(reading_.gap("a substitution", text.sub(at, 2), "could not be parsed here"));
      ++at;
    } else if (at == first && is_plain && text[at] == '~' && (rest.empty() || rest[0] == '/')) {
      expand_name("HOME", text.sub(at++, 1), out);
    } else {
      out.add_expanded(text.sub(at++, 1));
    }
  }
}

void Shell::expand_part(const ShellNode& node, Fields& out) {
  const std::string_view kind = node.kind;
  if (kind == "expansion") return expand_parameter(node, out);
  const PlacedText text = text_of(node).trimmed();
  if (kind == "command_substitution") {
    // In the default of `${A:-$((2 * 4))}`, the grammar takes the sum for a command.
    if (!text.starts_with("$((") || !text.str().ends_with("))"))
      return out.add_expanded(substitution(node));
    out.add_expanded(output_of([&] { run_script("echo " + text); }).trimmed());
  } else if (kind == "string" && text.size() > 1) {
    const Fields::Quoting outer = std::exchange(out.quoting, Fields::Quoting::quotes);
    out.had_no_items = false;
    expand(children_of(node), script_->text.str().find('"', node.first) + 1, node.end - 1, out);
    if (!out.had_no_items) out.add({});
    out.quoting = outer;
  } else if (kind == "process_substitution" && text[0] == '<') {
    const PlacedText output = substitution(node);
    const std::string name = "/dev/fd/63";
    if (output.is_gap()) return out.add(output);
    write_file(name, output + "\n");
    out.add(name);
  } else if (kind == "raw_string") {
    // In "${a:-'b'}" the single quotes stay.
    out.add(out.quoting == Fields::Quoting::none ? text.sub(1, text.size() - 2) : text);
  } else if (kind == "ansi_c_string" && text.str().find('\\') == PlacedText::npos) {
    out.add(text.sub(2, text.size() - 3));
  } else if (kind == "arithmetic_expansion" && node.children.size() == 3) {
    last_gap_ = nullptr;
    const std::optional<std::int64_t> number = number_of(node.children[1]);
    out.add(number ? text.derived(std::to_string(*number))
            : last_gap_ != nullptr
                ? reading_.gap({last_gap_->unknown, false, false, last_gap_->condition})
                : reading_.gap("this sum", text, "cannot be worked out"));
  } else if (kind == "brace_expression" && node.children.size() == 5) {
    const auto bound = [&](int at) {
      return parse_integer(text_of(node.children[at]).str()).value_or(0);
    };
    PlacedWords items;
    for (std::int64_t next = bound(1); next < bound(3) && std::ssize(items) <= limits::loop_turns;)
      items.push_back(text.derived(std::to_string(next++)));
    items.push_back(text_of(node.children[3]));
    out.add_items(items, true);
  } else {
    out.add(reading_.gap({{"this syntax", "we do not follow the shell's syntax here", text.place()},
                          false,
                          kind == "ERROR"}));
  }
}

// Empty if it is unset. `index` is empty, a key, or `@` for all.
std::optional<PlacedWords> Shell::items_of(const std::string& name, const PlacedText& index) {
  if (name == "0" || name == "BASH_SOURCE") return PlacedWords{own_name_};
  if (const auto position = parse_integer(name))
    return items_of("@", std::to_string(*position - 1));
  const Variable* variable = find(name);
  const Site& site = state_.host.site;
  if (variable == nullptr && name == "PWD") return PlacedWords{site.absolute_path(".")};
  if (variable == nullptr && name == "HOME") return PlacedWords{site.home_folder()};
  if (variable == nullptr) return std::nullopt;
  const PlacedWords& items = variable->items;
  // An array that cannot be known has no known items either.
  const auto many = std::ranges::find_if(
      items, [](const PlacedText& item) { return item.is_gap() && item.gap()->is_many; });
  if (index == "@" || index == "*") {
    for (const PlacedText& item : items) reading_.spend(item.size());
    return items;
  }
  if (index.gap() != nullptr) return PlacedWords{reading_.gap(*index.gap())};
  std::int64_t position = index.empty() ? 0 : parse_integer(index.str()).value_or(INT64_MAX);
  if (variable->is_associative) {
    position = std::ranges::find(variable->keys, index.str()) - variable->keys.begin();
  } else if (name_length(index.str()) > 0 && find(index.str()) != nullptr) {
    position = parse_integer(joined(find(index.str())->items).str()).value_or(INT64_MAX);
  }
  if (position < 0) position += std::ssize(items);
  if (many != items.end() && position >= many - items.begin()) {
    Gap one = *many->gap();
    one.is_many = false;
    return PlacedWords{reading_.gap(one)};
  }
  if (position < 0 || position >= std::ssize(items)) return std::nullopt;
  reading_.spend(items[position].size());
  return PlacedWords{items[position]};
}

void Shell::expand_name(const std::string& name, const PlacedText& at, Fields& out) {
  if (name == "@" || name == "*") {
    return out.add_items(items_of("@", "@").value_or(PlacedWords{reading_.unset_variable("@", at)}),
                         name == "@");
  }
  if (name == "#") {
    const PlacedWords items =
        items_of("@", "@").value_or(PlacedWords{reading_.unset_variable("@", at)});
    const Gap* gap = joined(items).gap();
    return out.add(gap != nullptr && gap->is_many ? reading_.gap(*gap)
                                                  : at.derived(std::to_string(items.size())));
  }
  if (name_length(name) == 0 && !parse_integer(name))
    return out.add(reading_.gap('$' + name, at, "is known only as the script runs"));
  const std::optional<PlacedWords> items = items_of(name, {});
  out.add_expanded(items ? joined(*items) : reading_.unset_variable(name, at));
}

void Shell::expand_parameter(const ShellNode& node, Fields& out) {
  const PlacedText& text = script_->text;
  const PlacedText whole = text_of(node).trimmed();
  const std::size_t end = node.end - 1;
  std::size_t at = std::min(text.str().find('{', node.first) + 1, end);
  const auto rest = [&] {
    return std::string_view(text.str()).substr(at, end - std::min(at, end));
  };
  const auto operand = [&](std::size_t last) {
    Fields fields(false);
    expand(children_of(node), at, last, fields);
    return joined(fields.words);
  };

  const char prefix = rest().size() > 1 && (text[at] == '#' || text[at] == '!') ? text[at++] : '\0';
  std::string name(rest().substr(0, parameter_length(rest(), true)));
  at += name.size();
  const auto give_up = [&] {
    out.add(reading_.gap(name, whole, "is expanded in a way that we do not follow"));
  };
  PlacedText index = name == "@" || name == "*" ? std::exchange(name, "@") : "";
  if (const ShellNode* subscript = node.child("subscript");
      subscript != nullptr && text[at] == '[') {
    ++at;
    index = operand(subscript->end - 1);
    at = subscript->end;
  }
  if (name.empty() || node.has_error) return give_up();
  if (prefix == '\0' && index.empty() && rest().empty()) return expand_name(name, whole, out);

  std::optional<PlacedWords> items = items_of(name, index);
  const bool is_all = index == "@" || index == "*";
  if (prefix == '!' && is_all && items) {
    for (std::size_t each = 0; each < items->size(); ++each) {
      const std::vector<std::string>& keys =
          find(name) != nullptr ? find(name)->keys : std::vector<std::string>();
      if (!(*items)[each].is_gap() || !(*items)[each].gap()->is_many)
        (*items)[each] = whole.derived(each < keys.size() ? keys[each] : std::to_string(each));
    }
  } else if (prefix == '!' && items) {
    if (joined(*items).gap() != nullptr) return give_up();
    name = joined(*items).str();
    items = items_of(name, {});
  }
  const PlacedText value = joined(items.value_or(PlacedWords()));
  if (prefix == '#') {
    if (value.gap() != nullptr && (!is_all || value.gap()->is_many))
      return out.add(reading_.gap(*value.gap()));
    return out.add(!items ? reading_.unset_variable(name, whole)
                          : whole.derived(std::to_string(is_all ? items->size() : value.size())));
  }

  std::string sign;
  for (const std::string_view known : {":-", ":=", ":+", ":?", "##", "%%", "//", ",,", "^^", "-",
                                       "=", "+", "?", "#", "%", "/", ":"}) {
    if (sign.empty() && rest().starts_with(known)) sign = known;
  }
  at += sign.size();
  const bool is_unset = !items || (value.is_gap() && value.gap()->is_unset);
  const bool is_lacking = is_unset || (value.empty() && (is_all || sign.starts_with(':')));
  const char action = sign.empty() ? '?' : sign.back();
  // Whether the default applies may be just what a condition decides.
  if (value.is_gap() && !is_unset && action == '+') return out.add(value);
  if (action == (is_lacking ? '-' : '+')) return expand(children_of(node), at, end, out);
  if (action == '+') {
    out.had_no_items = is_all;
  } else if (action == '=' && is_lacking) {
    set(name, operand(end));
    out.add_expanded(find(name)->items[0]);
  } else if (!items) {
    Gap unset = *reading_.unset_variable(name, whole).gap();
    unset.is_many = is_all;
    unset.is_unset = action != '?' || sign.empty();
    out.add(reading_.gap(unset));
  } else if (sign.empty() && !rest().empty()) {
    give_up();
  } else if (action == '-' || action == '=' || action == '?') {
    out.add_items(*items, index == "@");
  } else if (sign == ":") {
    const PlacedWords bounds = operand(end).split(':');
    const std::int64_t first = parse_integer(bounds[0].str()).value_or(-1) - (name == "@" ? 1 : 0);
    const std::int64_t count =
        bounds.size() > 1 ? parse_integer(bounds[1].str()).value_or(-1) : INT32_MAX;
    if (first < 0 || count < 0 || value.gap() != nullptr) return give_up();
    if (!is_all) return out.add_expanded(value.sub(first, count));
    items->erase(items->begin(),
                 items->begin() + std::min<std::int64_t>(first, std::ssize(*items)));
    items->resize(std::min<std::int64_t>(count, std::ssize(*items)));
    out.add_items(*items, index == "@");
  } else {
    reading_.spend(value.size() * (1 + value.size() / 64));
    const std::optional<PlacedText> changed = changed_by(value, sign, operand(end));
    if (changed && !is_all) return out.add_expanded(*changed);
    value.gap() != nullptr ? out.add(reading_.gap(*value.gap())) : give_up();
  }
}

PlacedText Shell::substitution(const ShellNode& node) {
  Nodes statements = children_of(node);
  std::erase_if(statements, [](const ShellNode* each) { return !each->is_named; });
  const bool outer = std::exchange(is_in_condition_, false);
  const PlacedText output = output_of([&] { in_subshell([&] { run_all(statements); }); });
  is_in_condition_ = outer;
  const PlacedText text = text_of(node).trimmed();
  if (output.gap() == nullptr && !node.has_error && node.child("file_redirect") == nullptr)
    return output.sub(0, output.str().find_last_not_of('\n') + 1);
  // Its own gaps say more, if it only passes them on.
  const Gap* first = output.gap();
  if (first != nullptr && (first->is_unset || !first->condition.empty() || output.size() > 2))
    return output.sub(0, output.str().find_last_not_of('\n') + 1);
  const PlacedWords words = quoted_words(text.sub(text[0] == '`' ? 1 : 2));
  const std::string program = words.empty() ? "" : words[0].spelling();
  return reading_.gap(program.substr(0, program.find_first_of(")`")), text,
                      "would have to be run to know what it prints");
}

}  // namespace kvcontract
