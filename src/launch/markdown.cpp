// The fenced blocks of a Markdown page.
#include <re2/re2.h>

#include <algorithm>

#include "core/lists.h"
#include "core/text.h"
#include "launch/launch_files.h"
#include "launch/launch_folders.h"
#include "launch/shell.h"

namespace kvcontract {
namespace {

struct FencedBlock {
  std::string language;
  PlacedWords lines;
};

std::vector<FencedBlock> fenced_blocks(const PlacedText& text) {
  std::vector<FencedBlock> blocks;
  std::string fence;  // that is open
  std::size_t indent = 0;
  for (const PlacedText& line : text.split('\n')) {
    const std::size_t first = std::min(line.str().find_first_not_of(" \t>"), line.size());
    const PlacedText rest = line.sub(first).trimmed();
    const std::size_t length = std::min(rest.str().find_first_not_of(rest[0]), rest.size());
    const bool is_fence = (rest[0] == '`' || rest[0] == '~') && length >= 3;
    if (fence.empty() && is_fence && rest.str().find('`', length) == PlacedText::npos) {
      fence = rest.str().substr(0, length);
      indent = first;
      const std::vector<std::string> info = words_in(rest.str().substr(length));
      blocks.push_back({info.empty() ? "" : in_lower_case(info[0])});
    } else if (!fence.empty() && length == rest.size() && rest.starts_with(fence)) {
      fence.clear();
    } else if (!fence.empty()) {
      blocks.back().lines.push_back(line.sub(std::min(indent, first)));
    }
  }
  return blocks;
}

bool has_prompt(const PlacedText& line) { return line.starts_with("$ "); }

// Where some lines have a prompt, the others are what was printed.
PlacedText typed_text(const PlacedWords& lines) {
  if (std::ranges::none_of(lines, has_prompt)) return joined(lines, "\n");
  PlacedWords typed;
  bool goes_on = false;
  for (const PlacedText& line : lines) {
    if (!has_prompt(line) && !goes_on) continue;
    typed.push_back(has_prompt(line) || line.starts_with("> ") ? line.sub(2) : line);
    goes_on = line.trimmed().str().ends_with('\\');
  }
  return joined(typed, "\n");
}

// A block with no language may be a drawing, with lines and arrows that no command has.
bool is_drawing(const FencedBlock& block) {
  static const RE2 stroke(R"(^[^#'"]*[\x{2190}-\x{21FF}\x{2500}-\x{257F}])");
  return block.language.empty() &&
         std::ranges::any_of(
             block.lines,
             [](const PlacedText& line) { return RE2::PartialMatch(line.str(), stroke); }) &&
         std::ranges::none_of(block.lines, has_prompt);
}

// `<your model>`, `[options]` and `...` are for the reader to fill in.
PlacedText with_blanks(const PlacedText& text, bool is_commands, LaunchReading& reading) {
  static const RE2 blank(R"((<[A-Za-z](?:[\w ./:|-]*[\w./])?>|\B\.\.\.\B|\B\[[a-z][a-z_ -]*\]\B))");
  PlacedText filled;
  std::size_t done = 0;
  re2::StringPiece rest(text.str());
  for (re2::StringPiece found; RE2::FindAndConsume(&rest, blank, &found);) {
    const auto at = static_cast<std::size_t>(found.data() - text.str().data());
    if (at > 0 && text[at - 1] == '<') continue;    // `<<EOF>file`
    if (text[at] == '[' && !is_commands) continue;  // a list
    filled += text.sub(done, at - done) +
              reading.gap({{std::string(blank_name), "this is for the reader to fill in",
                            text.sub(at, found.size()).place()}});
    done = at + found.size();
  }
  return filled += text.sub(done);
}

}  // namespace

void read_markdown(const PlacedText& text, LaunchReading& reading) {
  constexpr std::string_view shells[] = {
      "", "bash", "console", "shell", "shell-session", "sh", "shellscript", "shellsession", "zsh"};
  Servers& servers = reading.context.servers;
  if (!servers.is_mentioned_in(text.str())) return;
  Shell shell(reading, {{"sh"}, reading.context.given}, reading.own_host());
  for (const FencedBlock& block : fenced_blocks(text)) {
    if (is_drawing(block)) continue;
    const bool is_yaml = block.language == "yaml" || block.language == "yml" ||
                         (block.language.empty() && !block.lines.empty() &&
                          kind_of_text(block.lines[0].str()) == LaunchKind::yaml);
    const bool is_commands = !is_yaml && contains(shells, block.language);
    const PlacedText code = with_blanks(
        is_commands ? typed_text(block.lines) : joined(block.lines, "\n"), is_commands, reading);
    const std::size_t launch_count = reading.launches.size();
    const bool matters = std::ranges::any_of(code.split('\n'), [&](const PlacedText& line) {
      return line.trimmed()[0] != '#' && servers.is_mentioned_in(line.str());
    });
    // Other blocks matter only for the variables that they set.
    if (is_commands && (matters || !block.language.empty())) shell.run(code);
    if (matters && is_yaml) read_yaml_launches(code, reading);
    if (matters && block.language == "dockerfile")
      read_launch_file(LaunchKind::dockerfile, code, reading);
    shell.end_example(reading.launches.size() > launch_count);
  }
}

}  // namespace kvcontract
