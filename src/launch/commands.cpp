#include "launch/commands.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "core/lists.h"
#include "core/text.h"
#include "launch/containers.h"
#include "launch/launch_files.h"
#include "launch/shell.h"
#include "launch/slurm.h"
#include "launch/variables.h"
#include "readers/input.h"

namespace kvcontract {
namespace {

// They run the command that follows their own options.
constexpr std::string_view wrappers[] = {
    "chrt",    "command",    "conda", "doas",     "dumb-init", "env",    "exec",    "gosu",
    "ionice",  "micromamba", "mamba", "mpiexec",  "mpirun",    "nice",   "nohup",   "nsys",
    "numactl", "pipenv",     "pixi",  "poetry",   "runuser",   "salloc", "sbatch",  "screen",
    "setsid",  "srun",       "ssh",   "stdbuf",   "su",        "sudo",   "taskset", "time",
    "timeout", "tini",       "tmux",  "unbuffer", "uv",        "uvx"};
// They give a shell one of their words.
constexpr std::string_view shell_starters[] = {"runuser", "sbatch", "ssh", "su", "tmux"};

PlacedWords from(const PlacedWords& words, std::size_t first) {
  return {words.begin() + static_cast<std::ptrdiff_t>(std::min(first, words.size())), words.end()};
}

// Returns whether we have the file. Its name is the first of the words.
bool run_script_file(Command command, bool is_known_script, Host& host, LaunchReading& reading) {
  const PlacedText name = command.words[0];
  if (name.str().find('/') == PlacedText::npos && !is_known_script && !name.str().ends_with(".sh"))
    return false;
  std::optional<PlacedText> text;
  if (!is_known_script && !is_script(name.str(), "")) {
    if (name.str().ends_with(".py")) return false;
    text = reading.file(name, host);
    if (!text || !is_script("", text->str())) return false;
  }
  text = reading.called_file(name, host);
  if (!text) return false;
  command.words[0] = host.site.absolute_path(name.spelling());
  run_script(*text, command, host, reading);
  return true;
}

void run_shell(const Command& command, Host& host, LaunchReading& reading) {
  const PlacedWords& words = command.words;
  std::size_t at = 1;
  std::string options;
  for (; at < words.size() && (words[at][0] == '-' || words[at][0] == '+'); ++at) {
    if (words[at].starts_with("--")) continue;
    options += words[at].str();
    if (words[at].str().ends_with('o')) ++at;
  }
  const auto has = [&](char option) { return options.find(option) != std::string::npos; };
  if (has('n')) return;  // it only checks the syntax
  if (at >= words.size() || (has('s') && !has('c'))) {
    PlacedWords arguments = from(words, at);
    arguments.insert(arguments.begin(), words[0]);
    if (command.input) run_script(*command.input, {arguments, command.variables}, host, reading);
  } else if (has('c')) {
    PlacedWords arguments = from(words, at + 1);
    const std::size_t launch_count = reading.launches.size();
    if (arguments.empty()) arguments = {words[0]};
    run_script(words[at], {arguments, command.variables, command.input}, host, reading);
    const bool drops_flags = words[at].str().find('$') == PlacedText::npos &&
                             std::ranges::any_of(arguments, [](const PlacedText& word) {
                               return word.starts_with("--");
                             });
    const Unchecked dropped = blocked_by(InputError(
        arguments[0].place(),
        "`-c` takes one word, so the server never gets this one; put them all in one string"));
    if (reading.launches.size() > launch_count) {
      if (drops_flags) reading.launches.back().unchecked.push_back(dropped);
    } else if (reading.context.servers.launcher_length(from(words, at)) > 1) {
      reading.decline(dropped);
    }
  } else if (!run_script_file({from(words, at), command.variables}, true, host, reading)) {
    decline_if_telling(words, host, reading);
  }
}

// `pip install NAME==VERSION`, and the same words after `uv run --with`.
void note_packages(const PlacedWords& words, Host& host) {
  for (const PlacedText& word : words) {
    const std::size_t sign = word.str().find("==");
    const std::string name = word.str().substr(0, word.str().find_first_of("[=<>~"));
    if (sign != PlacedText::npos) {
      host.installed[name] = word.sub(sign + 2, word.str().find_first_of("+*;", sign) - sign - 2);
    }
  }
}

// `hf download ID --local-dir PATH`.
void note_download(const PlacedWords& words, Host& host) {
  PlacedText id;
  std::optional<PlacedText> folder;
  for (std::size_t at = 2; at < words.size(); ++at) {
    if (const auto value = option_value(words, at, {"--local-dir"})) {
      folder = value;
    } else if (id.empty() && !words[at].starts_with("-") &&
               std::ranges::count(words[at].str(), '/') == 1) {
      id = words[at];
    }
  }
  if (folder && !id.empty() && id.gap() == nullptr)
    host.site.mounts.push_back({host.site.full_path(folder->spelling()), "", id.str()});
}

void note_effects(const PlacedWords& words, const std::string& program, Host& host) {
  const std::string verb = words.size() > 1 ? words[1].str() : "";
  if (program.starts_with("pip") || program.starts_with("uv") ||
      (program.starts_with("python") && contains(words, "pip")))
    note_packages(words, host);
  if ((program == "hf" || program == "huggingface-cli") && verb == "download")
    note_download(words, host);
  if ((program == "ray" && verb == "start") || program == "mpirun" || program == "mpiexec")
    host.node_count = {};
}

// Where the command that a program runs starts; 0 if we see none. A wrapper's options need no
// table, as that command is known by its own first words.
std::size_t wrapped_start(const PlacedWords& words, bool is_wrapper, LaunchReading& reading) {
  for (std::size_t at = 1; at < words.size(); ++at) {
    const std::string program = program_of(words[at]);
    const std::span<const PlacedText> rest = std::span(words).subspan(at);
    reading.spend(program.size());
    if (words[at].starts_with("-") || words[at].str().find('=') != PlacedText::npos) continue;
    if (is_wrapper && is_speaker(program)) return at;
    if (reading.context.servers.launcher_length(rest) > (is_wrapper ? 0 : 1) ||
        starts_container(rest) || (is_shell(words[at]) && rest.size() > 2 && rest[1][0] == '-'))
      return at;
    constexpr std::string_view followed[] = {
        "docker", "docker-compose", "hf", "huggingface-cli", "pip", "ray"};
    if (is_wrapper && (contains(wrappers, program) || contains(followed, program) ||
                       is_shell(words[at]) || is_script(program, "")))
      return at;
  }
  return 0;
}

void follow_wrapper(const Command& command, const std::string& program, Host& host,
                    LaunchReading& reading) {
  const PlacedWords& words = command.words;
  const bool is_wrapper = contains(wrappers, program);
  const std::size_t start = wrapped_start(words, is_wrapper, reading);
  Command inner{from(words, start), command.variables, command.input};
  Host other = host;
  if (program == "ssh") {
    other = {.label = host.label, .site = {.is_container = true}, .unchecked = host.unchecked};
    inner.variables.clear();
  }
  const PlacedWords own(
      words.begin() + 1,
      start == 0 ? words.end() : words.begin() + static_cast<std::ptrdiff_t>(start));
  const auto keeps_variables = [](const PlacedText& word) {
    return word.starts_with("--preserve-env") ||
           (word[0] == '-' && word[1] != '-' && word.str().find('E') != PlacedText::npos);
  };
  if (program == "sudo" && std::ranges::none_of(own, keeps_variables)) inner.variables.clear();
  if (program == "xargs" || program == "parallel") {
    if (joined(words).str().find("{}") == PlacedText::npos && !joined(own).str().starts_with("-I"))
      inner.words.push_back(
          reading.gap({{program, "`" + program + "` adds words", words[0].place()}, false, true}));
    for (PlacedText& word : inner.words) {
      const std::size_t at = word.str().find("{}");
      if (at == PlacedText::npos) continue;
      word = word.sub(0, at) + reading.gap("{}", word, "is filled in by " + program) +
             word.sub(at + 2);
    }
  }
  for (const PlacedText& word : own) assign(word, inner.variables);
  const bool is_slurm = program == "srun" || program == "sbatch" || program == "salloc";
  if (is_slurm) read_slurm_options(own, other);
  Host& there = is_slurm || program == "ssh" ? other : host;
  if (start > 0) return follow_command(inner, there, reading);
  if (!contains(shell_starters, program) && program != "sudo") return;
  bool has_text = false;
  for (const PlacedText& word : own) {
    if (word.str().find(' ') == PlacedText::npos || program == "sudo") continue;
    has_text = true;
    run_script(word.starts_with("--") ? word.sub(word.str().find('=') + 1) : word,
               {{"sh"}, inner.variables, command.input}, there, reading);
  }
  const auto asks_shell = [](const PlacedText& word) {
    return word.starts_with("-i") || word == "-s";
  };
  if (command.input && !has_text && (program != "sudo" || std::ranges::any_of(own, asks_shell)))
    run_script(*command.input, {{"sh"}, inner.variables}, there, reading);
}

// A program that we cannot follow may be the server, or may run a server's command that it is
// given.
void decline_if_hiding(const Command& command, const Host& host, LaunchReading& reading) {
  const PlacedWords& words = command.words;
  for (const PlacedText& word : from(words, 1)) {
    if (const std::optional<PlacedText> start = reading.context.servers.command_in(word)) {
      return reading.decline(unmodelled(
          words[0].spelling(),
          fmt::format("we cannot tell whether `{}` runs this command, or how", words[0].spelling()),
          start->place()));
    }
  }
  if (!words[0].is_gap()) return;
  if (!reading.unknown_command) reading.unknown_command = words[0].gap()->unknown;
  decline_if_telling(words, host, reading);
}

void follow(const Command& command, Host& host, LaunchReading& reading) {
  const PlacedWords& words = command.words;
  const std::string program = program_of(words[0]);
  reading.need(words[0]);
  if (is_speaker(program) || (program == "command" && contains(words, "-v"))) return;
  if (reading.context.servers.start(command, host, reading)) return;
  note_effects(words, program, host);
  if (is_shell(words[0])) return run_shell(command, host, reading);
  if (starts_container(words)) return run_container_command(command, host, reading);
  if (build_image(command, host, reading) || run_compose(command, host, reading)) return;
  if (program == "sbatch" && submit_job(command, host, reading)) return;
  if ((program == "kubectl" || program == "oc") && command.input) {
    // What it is given has taken the place of the file that it was made from.
    if (const std::string file = command.input->place().file; file != reading.path && !file.empty())
      reading.called_files.insert(path_identity(file));
    return read_yaml_launches(*command.input, reading);
  }
  if (run_script_file(command, false, host, reading)) return;
  const std::size_t launch_count = reading.launches.size();
  follow_wrapper(command, program, host, reading);
  if (reading.launches.size() == launch_count) decline_if_hiding(command, host, reading);
}

}  // namespace

void follow_command(const Command& command, Host& host, LaunchReading& reading) {
  if (command.words.empty()) return;
  for (const PlacedText& word : command.words) reading.spend(word.size());
  reading.spend(4 * (host.files.size() + host.site.mounts.size() + host.unchecked.size() +
                     host.containers.size()));
  reading.nested(command.words[0], [&] { follow(command, host, reading); });
}

void run_script(const PlacedText& text, const Command& command, Host& host,
                LaunchReading& reading) {
  Shell shell(reading, command, host);
  shell.run(text);
  // What it wrote, fetched and installed stays.
  host.files = shell.host().files;
  host.site.mounts = shell.host().site.mounts;
  host.containers = shell.host().containers;
  host.installed = shell.host().installed;
  if (shell.host().node_count.empty()) host.node_count = {};
}

std::string program_of(const PlacedText& word) {
  return word.str().substr(word.str().rfind('/') + 1);
}

bool is_speaker(const std::string& program) {
  static const RE2 speaker(
      "(?i)e?grep|sed|awk|kill(all)?|p(grep|kill|s|idof)|type|which|logger|printf|cecho|"
      "(.*[_:])?(echo|log|print|info|warn|warning|error|err|debug|die|fail|fatal|msg|say|usage)([_:"
      "].*)?");
  return RE2::FullMatch(program, speaker);
}

bool is_shell(const PlacedText& program) {
  constexpr std::string_view shells[] = {"ash", "bash", "dash", "ksh", "sh", "zsh"};
  return contains(shells, program_of(program));
}

bool is_script(const std::string& path, std::string_view head) {
  constexpr std::string_view extensions[] = {".bash", ".lsf",   ".pbs", ".sbatch",
                                             ".sh",   ".slurm", ".zsh"};
  if (contains(extensions, in_lower_case(std::filesystem::path(path).extension()))) return true;
  if (!head.starts_with("#!")) return false;
  const std::vector<std::string> words = words_in(head.substr(2, head.find_first_of("\r\n") - 2));
  return std::ranges::any_of(words, [](const std::string& word) { return is_shell(word); });
}

std::optional<PlacedText> option_value(const PlacedWords& words, std::size_t& at,
                                       std::initializer_list<std::string_view> names) {
  const PlacedText& word = words[at];
  for (const std::string_view name : names) {
    if (!word.starts_with(name)) continue;
    if (word.size() == name.size()) return ++at < words.size() ? words[at] : PlacedText();
    if (word[name.size()] == '=') return word.sub(name.size() + 1);
    if (name.size() == 2) return word.sub(2);
  }
  return std::nullopt;
}

}  // namespace kvcontract
