#include "launch/shell_syntax.h"

#include <fmt/core.h>
#include <re2/re2.h>
#include <tree_sitter/api.h>

#include <memory>

#include "core/error.h"
#include "core/text.h"
#include "launch/limits.h"

extern "C" const TSLanguage* tree_sitter_bash();

namespace kvcontract {
namespace {

// The grammar reads past the end of `# a comment`, by which people remark on a continued line.
PlacedText without_quoted_comments(const PlacedText& text) {
  PlacedText kept;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = text.str().find("`#", at)) != PlacedText::npos; ++at) {
    const std::size_t end = text.str().find_first_of("`\n", at + 1);
    if (text[end] != '`') continue;
    kept += text.sub(done, at - done);
    at = end;
    done = end + 1;
  }
  return kept += text.sub(done);
}

// The grammar also misses the end of a command where a backslash stands next to an empty line.
PlacedText without_idle_backslashes(const PlacedText& text) {
  const std::string& all = text.str();
  PlacedText kept;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = all.find("\\\n", at)) != PlacedText::npos; ++at) {
    const std::size_t before = at == 0 ? PlacedText::npos : all.find_last_not_of(" \t", at - 1);
    const bool starts_command = text[before] == '\n' && text[before - 1] != '\\';
    const bool ends_command =
        text[all.find_first_not_of(" \t", at + 2)] == '\n' && text[at - 1] != '\\';
    if (!starts_command && !ends_command) continue;
    kept += text.sub(done, at - done);
    done = at + 1;
  }
  return kept += text.sub(done);
}

// With `replacement` for the one group of each match.
PlacedText replaced(const PlacedText& text, const RE2& pattern, const char* replacement) {
  PlacedText changed;
  std::size_t done = 0;
  re2::StringPiece rest(text.str());
  for (re2::StringPiece group; RE2::FindAndConsume(&rest, pattern, &group);) {
    const auto at = static_cast<std::size_t>(group.data() - text.str().data());
    changed += text.sub(done, at - done) + replacement;
    done = at + group.size();
  }
  return changed += text.sub(done);
}

// It takes all of `<<EOF>file` for the word that ends a here-document, and the shift in
// `${A:-$((1 << 30))}` for the start of one.
PlacedText with_plain_here_documents(const PlacedText& text) {
  static const RE2 after_delimiter(R"(<<-?[ \t]*\\?\w+()[>|;&])");
  static const RE2 shift(R"(\$\(\( *\d+ *(<<) *\d+ *\)\))");
  return replaced(replaced(text, after_delimiter, " "), shift, "* 2 **");
}

// And it cuts the value of `a=$b-$c/d` in two.
bool continues_value(const ShellNode& before, const ShellNode& next) {
  return before.kind == "variable_assignment" && before.children.size() == 3 &&
         before.children[2].kind == "concatenation" && before.end == next.first &&
         (next.field == "name" || next.kind == "word" || next.kind == "concatenation" ||
          next.kind == "variable_name");
}

Origin place_in(const PlacedText& text, std::size_t at) {
  const Origin place = text.sub(at, 1).place();
  return place.file.empty() ? Origin{.flag = "the launch line"} : place;
}

ShellNode copy_of(TSTreeCursor& cursor, const PlacedText& text, int depth) {
  const TSNode own = ts_tree_cursor_current_node(&cursor);
  const char* field = ts_tree_cursor_current_field_name(&cursor);
  ShellNode node{.kind = ts_node_type(own),
                 .field = field == nullptr ? "" : field,
                 .first = ts_node_start_byte(own),
                 .end = ts_node_end_byte(own),
                 .is_named = ts_node_is_named(own),
                 .has_error = ts_node_has_error(own)};
  if (depth > limits::syntax_nesting)
    throw InputError(place_in(text, node.first), "this is nested too deeply");
  if (!ts_tree_cursor_goto_first_child(&cursor)) return node;
  do {
    ShellNode child = copy_of(cursor, text, depth + 1);
    if (!node.children.empty() && continues_value(node.children.back(), child)) {
      ShellNode& value = node.children.back().children[2];
      node.children.back().end = value.end = child.end;
      value.children.push_back(std::move(child));
    } else if (child.kind != "comment") {
      node.children.push_back(std::move(child));
    }
  } while (ts_tree_cursor_goto_next_sibling(&cursor));
  ts_tree_cursor_goto_parent(&cursor);
  return node;
}

// The parser reads some bytes again after an error, and on odd text does so without end in sight.
// So it gets the text in small pieces, which are counted.
struct Feed {
  static constexpr std::size_t piece_bytes = 256;

  static const char* read(void* self, std::uint32_t offset, TSPoint /*point*/,
                          std::uint32_t* size) {
    Feed& feed = *static_cast<Feed*>(self);
    const std::string_view piece =
        feed.text.substr(std::min<std::size_t>(offset, feed.text.size()), piece_bytes);
    *size = --feed.steps_left < 0 ? 0 : static_cast<std::uint32_t>(piece.size());
    return piece.data();
  }
  static bool must_stop(TSParseState* state) {
    constexpr int steps_between_calls = 16;
    return (static_cast<Feed*>(state->payload)->steps_left -= steps_between_calls) < 0;
  }

  std::string_view text;
  std::int64_t steps_left = 4096 + 2 * std::ssize(text);
};

}  // namespace

const ShellNode* ShellNode::child(std::string_view field_or_kind) const {
  for (const ShellNode& each : children) {
    if (each.field == field_or_kind || each.kind == field_or_kind) return &each;
  }
  return nullptr;
}

Script parse_script(PlacedText text) {
  if (text.size() > limits::script_bytes) {
    throw InputError(place_in(text, 0), fmt::format("a script of more than {} is not read",
                                                    binary_size(limits::script_bytes)));
  }
  text = with_plain_here_documents(without_quoted_comments(text));
  text = without_idle_backslashes(text + "\n\n");
  const std::unique_ptr<TSParser, void (*)(TSParser*)> parser(ts_parser_new(), ts_parser_delete);
  ts_parser_set_language(parser.get(), tree_sitter_bash());
  Feed feed{text.str()};
  const std::unique_ptr<TSTree, void (*)(TSTree*)> tree(
      ts_parser_parse_with_options(parser.get(), nullptr,
                                   {&feed, Feed::read, TSInputEncodingUTF8, nullptr},
                                   {&feed, Feed::must_stop}),
      ts_tree_delete);
  if (!tree || feed.steps_left < 0)
    throw InputError(place_in(text, 0), "this is too unlike a shell script to be parsed");
  TSTreeCursor cursor = ts_tree_cursor_new(ts_tree_root_node(tree.get()));
  const std::unique_ptr<TSTreeCursor, void (*)(TSTreeCursor*)> end(&cursor, ts_tree_cursor_delete);
  ShellNode root = copy_of(cursor, text, 0);
  return {std::move(text), std::move(root)};
}

}  // namespace kvcontract
