// The man page and docs/command-line.md, which say the same.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "core/lists.h"
#include "core/text.h"
#include "manual/manual.h"

namespace kvcontract {
namespace {

struct Section {
  std::string title;
  std::string synopsis;
  std::string text;
  std::string term_heading;
  std::vector<std::pair<std::string, std::string>> terms;
};

std::string synopsis_of(const CommandUsage& command) {
  std::string line = "kvcontract " + command.name;
  for (const OptionUsage& option : command.options) {
    if (!option.is_positional()) continue;
    const std::string word = option.name + (option.repeats ? "..." : "");
    line += option.required ? ' ' + word : " [" + word + ']';
  }
  return line + " [options]";
}

void add_term(const OptionUsage& option, Section& section) {
  const std::string value = option.choices.empty() ? option.value : join(option.choices, "|");
  std::pair term{option.name + (value.empty() ? "" : ' ' + value),
                 option.about + (option.repeats && !option.is_positional() ? " (may repeat)" : "")};
  add_once(section.terms, term);
}

bool is_shared(const OptionUsage& option, const Manual& manual) {
  const auto takes_it = [&](const CommandUsage& command) {
    return contains(command.options, option);
  };
  return std::ranges::count_if(manual.commands, takes_it) > 2;
}

std::vector<Section> sections_of(const Manual& manual) {
  std::vector<Section> sections;
  Section shared{.title = "Shared arguments", .term_heading = "Argument"};
  for (const CommandUsage& command : manual.commands) {
    Section section{command.name, synopsis_of(command), command.about + '.', "Argument"};
    std::vector<std::string> shared_names;
    for (const OptionUsage& option : command.options) {
      if (is_shared(option, manual)) shared_names.push_back(option.name);
      add_term(option, is_shared(option, manual) ? shared : section);
    }
    if (!shared_names.empty())
      section.text += " Of the shared arguments it takes " + listed(shared_names, "and", 99) + '.';
    if (command.footer != manual.program.footer) section.text += ' ' + command.footer;
    sections.push_back(std::move(section));
  }
  sections.push_back(std::move(shared));
  sections.push_back(
      {.title = "Paths",
       .text = "A PATH is a file or a folder, and files are recognised by their content. A folder "
               "is read one level deep. With the Python package huggingface_hub, a PATH may also "
               "be hf://ORG/MODEL[@REVISION][/PATH]."});
  sections.push_back(
      {.title = "Exit status",
       .term_heading = "Status",
       .terms = {{"0",
                  "It holds, perhaps with warnings. For report: the model was read. For "
                  "explain: an error was recognised."},
                 {"1", "It is violated, even if something else could not be checked."},
                 {"2", "It could not be checked, or the usage was wrong."}}});
  sections.push_back(
      {.title = "Environment",
       .term_heading = "Variable",
       .terms = {{"KVCONTRACT_PYTHON", "The Python that runs a kernel and fetches hf:// paths."},
                 {"GITHUB_WORKSPACE",
                  "Reports name files from this folder, if the command runs within it."},
                 {"NO_COLOR", "If it is not empty, a terminal gets no colour."}}});
  return sections;
}

std::string roff_line(const std::string& text) {
  return "\\&" + with_escapes(with_escapes(text, "\\"), "-") + '\n';
}

}  // namespace

std::string man_page(const Manual& manual) {
  std::string page = fmt::format(
      ".TH KVCONTRACT 1 \"\" \"kvcontract {}\"\n.SH NAME\nkvcontract \\- {}\n.SH SYNOPSIS\n.nf\n",
      KVCONTRACT_VERSION, manual.program.about);
  for (const CommandUsage& command : manual.commands) page += roff_line(synopsis_of(command));
  page += roff_line("kvcontract [COMMAND] --help") + roff_line("kvcontract --version");
  page += ".fi\n.SH COMMANDS\n";
  for (Section& section : sections_of(manual)) {
    if (section.synopsis.empty()) {
      for (char& c : section.title) c = static_cast<char>(std::toupper(c));
    }
    page += (section.synopsis.empty() ? ".SH " : ".SS ") + section.title + '\n';
    if (!section.text.empty()) page += roff_line(section.text);
    for (const auto& [term, about] : section.terms)
      page += ".TP\n.B\n" + roff_line(term) + roff_line(about);
  }
  return page;
}

std::string markdown_page(const Manual& manual) {
  std::string page =
      "<!-- Written by src/cli/manual/pages.cpp. To refresh it, run scripts/refresh. -->\n"
      "# The command line\n\n"
      "`kvcontract [COMMAND] --help` and `man kvcontract` say the same.\n";
  const auto plain = [](const std::string& text) { return with_escapes(text, "|<*[\\"); };
  for (const Section& section : sections_of(manual)) {
    page += "\n## " + section.title + '\n';
    if (!section.synopsis.empty()) page += "\n```text\n" + section.synopsis + "\n```\n";
    if (!section.text.empty()) page += '\n' + plain(section.text) + '\n';
    if (!section.terms.empty()) page += "\n| " + section.term_heading + " | Meaning |\n|---|---|\n";
    for (const auto& [term, about] : section.terms)
      page += fmt::format("| `{}` | {} |\n", with_escapes(term, "|"), plain(about));
  }
  return page;
}

}  // namespace kvcontract
