#include "readers/shell_words.h"

#include <fmt/core.h>

#include <cctype>

#include "core/error.h"
#include "core/text.h"

namespace kvcontract {
namespace {

bool is_among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

bool holds_flag(std::string_view comment) {
  for (const std::string& word : words_in(comment.substr(1))) {
    const std::size_t letter = word.find_first_not_of('-');
    if ((letter == 1 || letter == 2) && std::isalpha(static_cast<unsigned char>(word[letter])) != 0)
      return true;
  }
  return false;
}

class WordSplitter {
 public:
  WordSplitter(std::string_view command, const Origin& place)
      : rest_(command),
        place_(place),
        is_one_line_(
            trimmed_front(command.substr(std::min(command.find('\n'), command.size()))).empty()) {}

  std::vector<Word> split() {
    while (!rest_.empty()) {
      if (take_continuation()) {
        is_continued_ = true;
      } else if (is_among(rest_[0], " \t\r\n")) {
        if (take() == '\n') is_continued_ = false;
      } else if (rest_[0] == '#') {
        skip_comment();
      } else if (is_among(rest_[0], "&;") && trimmed_front(rest_.substr(1)).empty()) {
        break;
      } else {
        words_.push_back(word());
        is_continued_ = false;
      }
    }
    return std::move(words_);
  }

 private:
  char take() {
    const char c = rest_[0];
    rest_.remove_prefix(1);
    return c;
  }

  bool take_continuation() {
    const std::size_t size = rest_.starts_with("\\\n") ? 2 : rest_.starts_with("\\\r\n") ? 3 : 0;
    rest_.remove_prefix(size);
    return size > 0;
  }

  bool is_at_trailing_space() const {
    const std::size_t end = rest_.find_first_not_of(" \t\r");
    return end != std::string_view::npos && rest_[end] == '\n';
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw InputError(place_.file.empty() ? Origin{.flag = "the runtime's flags"} : place_, cause);
  }

  // YAML folds lines into one, which puts later flags into a comment. And in a shell, a comment
  // among continued lines ends the command.
  void skip_comment() {
    const std::string_view comment = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(comment.size());
    if (is_one_line_ ? holds_flag(comment) : is_continued_ && !trimmed_front(rest_).empty())
      words_.push_back({"#", Word::Kind::comment, place_});
  }

  Word word() {
    Word word{.place = place_};
    for (char quote = 0; quote != 0 || (!rest_.empty() && !is_among(rest_[0], " \t\r\n"));) {
      if (quote != '\'' && take_continuation()) continue;
      if (rest_.empty()) refuse(fmt::format("a {} is never closed", quote));
      const char c = take();
      if (quote == '\'' && c != quote) {
        word.text += c;
        continue;
      }
      if (quote == 0 ? is_among(c, "'\"") : c == quote) {
        quote = quote == 0 ? c : '\0';
      } else if (c == '\\' && quote == 0 && is_at_trailing_space()) {
        refuse(
            "a space follows the backslash at the end of a line, so a shell ends the command "
            "there; remove the space");
      } else if (c == '\\' && !rest_.empty() && (quote == 0 || is_among(rest_[0], "$`\"\\"))) {
        word.text += take();
      } else if (c == '`' || (c == '$' && !rest_.empty() && !is_among(rest_[0], " \t\r\n\""))) {
        word.kind = Word::Kind::expansion;
        word.text += c + expansion_after(c);
      } else if (quote == 0 && is_among(c, "|&;<>()")) {
        refuse(
            fmt::format("a shell takes `{}{}` for an operator; quote it, or give only the "
                        "server's own command",
                        c, rest_.starts_with(c) ? rest_.substr(0, 1) : ""));
      } else {
        word.text += c;
      }
    }
    return word;
  }

  // The rest of `...`, $(...) or ${...}, which may hold spaces.
  std::string expansion_after(char start) {
    if (start == '$' && !is_among(rest_[0], "({")) return {};
    std::string text(start == '$' ? 1 : 0, start == '$' ? take() : '\0');
    const char open = start == '$' ? text[0] : '`';
    const char close = open == '(' ? ')' : open == '{' ? '}' : '`';
    for (int depth = 1; depth > 0;) {
      if (rest_.empty()) refuse(fmt::format("a {} is never closed", open));
      text += take();
      depth += text.back() == close ? -1 : static_cast<int>(text.back() == open);
    }
    return text;
  }

  std::string_view rest_;
  const Origin& place_;
  bool is_one_line_;
  bool is_continued_ = false;  // no word has followed a backslash at the end of the last line
  std::vector<Word> words_;
};

}  // namespace

std::vector<Word> shell_words(std::string_view command, const Origin& place) {
  return WordSplitter(command, place).split();
}

}  // namespace kvcontract
