#include "launch/shell_filters.h"

#include <re2/re2.h>

#include <algorithm>

#include "core/text.h"
#include "launch/limits.h"
#include "launch/variables.h"

namespace kvcontract {
namespace {

using Output = std::optional<PlacedText>;

PlacedWords lines_in(const PlacedText& text) {
  PlacedWords lines = text.split('\n');
  if (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

PlacedText text_of_lines(const PlacedWords& lines) {
  return lines.empty() ? PlacedText() : joined(lines, "\n") + "\n";
}

// In a basic expression, these signs are plain unless a backslash stands before them.
std::string extended(const std::string& basic) {
  std::string pattern;
  for (std::size_t at = 0; at < basic.size(); ++at) {
    const bool is_escaped = basic[at] == '\\' && at + 1 < basic.size();
    const char byte = basic[is_escaped ? ++at : at];
    const bool is_sign = std::string_view("(){}|+?").find(byte) != std::string_view::npos;
    if (is_escaped != is_sign) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

// A filter's options of one letter, and its other words.
struct Arguments {
  Arguments(const PlacedWords& words, std::string_view letters_with_values) {
    for (std::size_t at = 1; at < words.size(); ++at) {
      const PlacedText& word = words[at];
      if (word[0] != '-' || word.size() == 1) {
        operands.push_back(word);
      } else if (letters_with_values.find(word[1]) != std::string_view::npos) {
        values.emplace_back(word[1],
                            word.size() == 2 && at + 1 < words.size() ? words[++at] : word.sub(2));
      } else {
        letters += word.str().substr(1);
      }
    }
  }

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  bool has_only(const char* known) const {
    return letters.find_first_not_of(known) == std::string::npos;
  }
  PlacedWords values_of(char letter) const {
    PlacedWords found;
    for (const auto& [own, value] : values) {
      if (own == letter) found.push_back(value);
    }
    return found;
  }
  // Those of `-e`, or else the first operand.
  PlacedWords take_expressions() {
    PlacedWords expressions = values_of('e');
    if (!expressions.empty() || operands.empty()) return expressions;
    expressions = {operands[0]};
    operands.erase(operands.begin());
    return expressions;
  }

  std::string letters;
  std::vector<std::pair<char, PlacedText>> values;
  PlacedWords operands;
};

class Filter {
 public:
  Filter(const Command& command, const FileText& text_of_file)
      : command_(command), text_of_file_(text_of_file) {}

  Output grep() const {
    Arguments given(command_.words, "e");
    const PlacedText expression = joined(given.take_expressions(), given.has('E') ? "|" : "\\|");
    const Output text = input(given.operands);
    if (!text || !given.has_only("vE") || !is_short_and_known(expression)) return std::nullopt;
    const RE2 pattern(given.has('E') ? expression.str() : extended(expression.str()), RE2::Quiet);
    if (!pattern.ok()) return std::nullopt;
    PlacedWords lines = lines_in(*text);
    std::erase_if(lines, [&](const PlacedText& line) {
      return RE2::PartialMatch(line.str(), pattern) == given.has('v');
    });
    return text_of_lines(lines);
  }

  // Only `s/a/b/`, with or without `g`.
  Output sed() const {
    Arguments given(command_.words, "e");
    const PlacedWords scripts = given.take_expressions();
    Output text = input(given.operands);
    const bool is_extended = given.has('E') || given.has('r');
    if (!given.has_only("Eri") || scripts.empty()) return std::nullopt;
    for (const PlacedText& script : scripts) {
      const PlacedWords parts = script.split(script[1]);
      if (!text || parts.size() != 4 || !(parts[0] == "s") || !is_short_and_known(parts[1]) ||
          !(parts[3] == "g" || parts[3].empty()) ||
          parts[2].str().find_first_of("&\\") != PlacedText::npos)
        return std::nullopt;
      text = replaced(*text, is_extended ? parts[1].str() : extended(parts[1].str()), parts[2],
                      !parts[3].empty());
    }
    return text;
  }

  // Only for one byte.
  Output tr() const {
    const Arguments given(command_.words, "");
    const Output text = input({});
    std::string bytes;
    for (const PlacedText& set : given.operands) {
      if (set.gap() != nullptr || (set.size() != 1 && !(set == "\\n") && !(set == "\\r")))
        return std::nullopt;
      bytes += set.size() == 1 ? set[0] : set[1] == 'n' ? '\n' : '\r';
    }
    if (!text || !given.has_only("d") || bytes.size() != (given.has('d') ? 1 : 2))
      return std::nullopt;
    return joined(text->split(bytes[0]), bytes.substr(1));
  }

  Output wc() const {
    const Output text = input({});
    if (!text || command_.words.size() != 2) return std::nullopt;
    const PlacedText& unit = command_.words[1];
    if (unit == "-w") return text->derived(std::to_string(words_in(text->str()).size())) + "\n";
    if (!(unit == "-l")) return std::nullopt;
    return text->derived(std::to_string(std::ranges::count(text->str(), '\n'))) + "\n";
  }

  // Only for one field.
  Output cut() const {
    const Arguments given(command_.words, "df");
    const PlacedText separator = joined(given.values_of('d'));
    const std::int64_t field = parse_integer(joined(given.values_of('f')).str()).value_or(0);
    const Output text = input(given.operands);
    if (!text || !given.has_only("") || separator.size() != 1 || field < 1) return std::nullopt;
    PlacedWords lines = lines_in(*text);
    for (PlacedText& line : lines) {
      const PlacedWords fields = line.split(separator[0]);
      if (fields.size() > 1) line = field <= std::ssize(fields) ? fields[field - 1] : PlacedText();
    }
    return text_of_lines(lines);
  }

  // With no command, it prints its words.
  Output xargs() const {
    const Output text = input({});
    if (!text || command_.words.size() > 1) return std::nullopt;
    return joined(quoted_words(*text)) + "\n";
  }

 private:
  static bool is_short_and_known(const PlacedText& pattern) {
    constexpr std::size_t most_pattern_bytes = 256;
    return !pattern.empty() && pattern.size() <= most_pattern_bytes && pattern.gap() == nullptr;
  }

  Output input(const PlacedWords& files) const {
    if (files.size() > 1) return std::nullopt;
    Output text = files.empty() ? command_.input : text_of_file_(files[0]);
    return text && text->gap() == nullptr ? text : std::nullopt;
  }

  static Output replaced(const PlacedText& text, const std::string& expression,
                         const PlacedText& replacement, bool is_global) {
    const RE2 pattern(expression, RE2::Quiet);
    if (!pattern.ok() || RE2::FullMatch("", pattern)) return std::nullopt;
    PlacedText changed;
    for (const PlacedText& line : lines_in(text)) {
      std::size_t done = 0;
      re2::StringPiece found;
      while ((is_global || done == 0) &&
             pattern.Match(line.str(), done, line.size(), RE2::UNANCHORED, &found, 1)) {
        const auto at = static_cast<std::size_t>(found.data() - line.str().data());
        changed += line.sub(done, at - done) + replacement;
        done = at + found.size();
        if (found.empty() || changed.size() > limits::launch_file_bytes) return std::nullopt;
      }
      changed += line.sub(done) + "\n";
    }
    return changed;
  }

  const Command& command_;
  const FileText& text_of_file_;
};

}  // namespace

std::optional<PlacedText> filtered(const Command& command, const FileText& text_of_file) {
  constexpr std::pair<std::string_view, Output (Filter::*)() const> filters[] = {
      {"cut", &Filter::cut}, {"grep", &Filter::grep}, {"sed", &Filter::sed},
      {"tr", &Filter::tr},   {"wc", &Filter::wc},     {"xargs", &Filter::xargs}};
  for (const auto& [name, filter] : filters) {
    if (command.words[0] == name) return (Filter(command, text_of_file).*filter)();
  }
  return std::nullopt;
}

}  // namespace kvcontract
