#include <fmt/core.h>

#include "core/text.h"
#include "manual/manual.h"

namespace kvcontract {
namespace {

// What to offer for an option's value, or for a positional.
struct Offer {
  bool files = false;
  bool folders = false;
  std::string words;
};

Offer offer_for(const OptionUsage& option, const Manual& manual) {
  const std::string& value = option.is_positional() ? option.name : option.value;
  const bool is_runtime = option.name == "--runtime" || option.name == "NAME";
  return {.files = value == "PATH" || value == "LOG" || value.find("FILE") != std::string::npos,
          .folders = value == "DIR",
          .words = join(is_runtime ? manual.runtimes : option.choices, " ")};
}

std::string bash_action(const Offer& offer) {
  if (offer.files) return "compopt -o default";
  return offer.folders ? "compopt -o dirnames" : "offers=" + single_quoted(offer.words);
}

std::string zsh_action(const Offer& offer) {
  if (offer.files) return "_files";
  if (offer.folders) return "_files -/";
  return offer.words.empty() ? " " : '(' + offer.words + ')';
}

std::string fish_action(const Offer& offer) {
  if (offer.files) return " -F";
  if (offer.folders) return " -a '(__fish_complete_directories)'";
  return offer.words.empty() ? "" : " -a " + single_quoted(offer.words);
}

}  // namespace

std::string bash_completion(const Manual& manual) {
  std::string names;
  std::string cases;
  for (const CommandUsage& command : manual.commands) {
    names += command.name + ' ';
    std::string flags;
    Offer positional;
    for (const OptionUsage& option : command.options) {
      const Offer offer = offer_for(option, manual);
      if (option.is_positional()) positional = offer;
      if (!option.is_positional()) flags += option.name + ' ';
      if (option.takes_value())
        cases +=
            fmt::format("    *,{},{},*) {} ;;\n", command.name, option.name, bash_action(offer));
    }
    cases += fmt::format("    *,{0},*,-*) offers='{1}--help' ;;\n    *,{0},*) {2} ;;\n",
                         command.name, flags, bash_action(positional));
  }
  return fmt::format(R"(_kvcontract() {{
  local offers=
  case "$COMP_CWORD,${{COMP_WORDS[1]}},$3,$2" in
    1,*) offers='{}--help --version' ;;
{}  esac
  mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$2")
}}
complete -F _kvcontract kvcontract
)",
                     names, cases);
}

std::string zsh_completion(const Manual& manual) {
  std::string names;
  std::string cases;
  for (const CommandUsage& command : manual.commands) {
    names += "\n    " + single_quoted(command.name + ':' + command.about);
    cases += fmt::format("  {}) _arguments -S --help", command.name);
    for (const OptionUsage& option : command.options) {
      std::string spec = option.repeats ? "*" : "";
      if (!option.is_positional())
        spec += option.name + '[' + with_escapes(option.about, "[]:\\") + ']';
      if (option.is_positional() || option.takes_value()) {
        const std::string& label = option.value.empty() ? option.name : option.value;
        spec += ':' + with_escapes(label, ":") + ':' + zsh_action(offer_for(option, manual));
      }
      cases += " \\\n    " + single_quoted(spec);
    }
    cases += " ;;\n";
  }
  return fmt::format(R"(#compdef kvcontract
if ((CURRENT == 2)); then
  local -a names=({})
  _describe command names
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     names, cases);
}

std::string fish_completion(const Manual& manual) {
  std::string script =
      "complete -c kvcontract -l help\n"
      "complete -c kvcontract -n __fish_use_subcommand -l version\n"
      "complete -c kvcontract -f\n";
  for (const CommandUsage& command : manual.commands) {
    script += fmt::format("complete -c kvcontract -n __fish_use_subcommand -a {} -d {}\n",
                          command.name, single_quoted(command.about));
    for (const OptionUsage& option : command.options) {
      script +=
          fmt::format("complete -c kvcontract -n '__fish_seen_subcommand_from {}'", command.name);
      const Offer offer = offer_for(option, manual);
      if (!option.is_positional())
        script += " -l " + option.name.substr(2) + " -d " + single_quoted(option.about);
      if (option.takes_value()) script += offer.files ? " -r" : " -x";
      script += fish_action(offer) + '\n';
    }
  }
  return script;
}

}  // namespace kvcontract
