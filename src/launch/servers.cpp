#include "launch/servers.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>

#include "core/lists.h"
#include "core/text.h"
#include "language/gpus.h"
#include "launch/commands.h"
#include "launch/limits.h"
#include "launch/reading.h"
#include "launch/variables.h"
#include "launch/yaml_tree.h"
#include "resolve/launch_line.h"

namespace kvcontract {
namespace {

constexpr std::size_t most_launcher_words = 8;

bool has_any_flag(const PlacedWords& words, const std::vector<std::string>& flags) {
  return std::ranges::any_of(words, [&](const PlacedText& word) {
    const std::string name = word.str().substr(0, word.str().find('='));
    return name.starts_with('-') && std::ranges::count(flags, bare_name(name), bare_name) > 0;
  });
}

// Of a line in any syntax, which may quote a command or list its words.
PlacedWords loose_words(const PlacedText& line) {
  const char* separators = " \t\"',=@[]";
  PlacedWords words;
  for (std::size_t at = 0;
       (at = line.str().find_first_not_of(separators, at)) != PlacedText::npos;) {
    words.push_back(line.sub(at, line.str().find_first_of(separators, at) - at));
    at += words.back().size();
  }
  return words;
}

bool is_named_after(const Server& server, const PlacedText& image) {
  static const RE2 companion("bench|proxy|router|sim\\b");
  const std::string name = in_lower_case(image.spelling());
  return name.find(server.runtime->name()) != std::string::npos &&
         !RE2::PartialMatch(name, companion);
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& text) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  });
}

// A mirror puts its own name in front.
bool is_image(const ImageRules& rules, const ImageName& name) {
  if (!rules.tags.empty() && !matches_any(rules.tags, name.tag.str())) return false;
  std::string rest = name.repository.spelling();
  for (std::size_t slash = 0; slash != std::string::npos; rest.erase(0, slash + 1)) {
    if (matches_any(rules.names, rest)) return true;
    slash = rest.find('/');
  }
  return false;
}

const ImageRules* image_of(const Server& server, const PlacedText& image) {
  const ImageName name(image);
  for (const ImageRules& rules : server.rules.images) {
    if (is_image(rules, name)) return &rules;
  }
  return nullptr;
}

// The flags of a program that wraps the runtime, as the runtime would have them.
PlacedWords unwrapped(const PlacedWords& words, const ImageRules& image) {
  PlacedWords own;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::size_t equals = words[at].str().find('=');
    const std::string name = words[at].str().substr(0, equals);
    const bool has_next =
        equals == PlacedText::npos && at + 1 < words.size() && !words[at + 1].starts_with("-");
    const std::string whole = has_next ? name + '=' + words[at + 1].str() : words[at].str();
    if (matches_any(image.drops, name) || matches_any(image.drops, whole)) {
      at += has_next ? 1 : 0;
    } else if (const auto renamed = image.renames.find(name); renamed != image.renames.end()) {
      own.push_back(words[at].derived(renamed->second) + words[at].sub(equals));
    } else {
      own.push_back(words[at]);
    }
  }
  return own;
}

void choose_release(const Server& server, const ImageRules* image, const Host& host,
                    LaunchReading& reading, Launch& launch) {
  const std::string& runtime = server.runtime->name();
  const ImageName name(host.image);
  PlacedText release;
  for (const std::string& package : server.rules.packages) {
    if (host.installed.contains(package)) release = host.installed.at(package);
  }
  std::string numbers;
  if (release.empty() && image != nullptr && !image->release.empty()) {
    if (name.tag.gap() != nullptr && !RE2::PartialMatch(name.tag.str(), image->release))
      release = name.tag;
    if (RE2::PartialMatch(name.tag.str(), image->release, &numbers))
      release = name.tag.derived(numbers);
  }
  reading.need(release);
  if (const Gap* gap = release.gap()) {
    launch.unchecked.push_back(unmodelled(
        gap->unknown.name,
        fmt::format("we cannot tell the release of {}, as {}", runtime, gap->unknown.reason),
        gap->unknown.place));
  } else if (!release.empty()) {
    launch.request.runtime += '@' + release.str();
    launch.request.release_place = release.place();
  }
  const bool is_newest = name.tag.empty() ? !name.has_digest : name.tag.starts_with("latest");
  // A build of a branch has flags that no release has.
  launch.doubts_flags = launch.doubts_flags || release.str().find(".dev") != PlacedText::npos;
  if (!release.empty() || host.image.empty() || is_newest) return;
  launch.doubts_flags = true;
  launch.unchecked.push_back(
      {Unchecked::Kind::open, "the release",
       fmt::format("the image does not tell it, so the newest was taken; name it with --runtime "
                   "{}@VERSION",
                   runtime),
       host.image.place()});
}

void state_gpus(const Host& host, LaunchReading& reading, Launch& launch) {
  Value::Map& stated = launch.request.stated;
  const auto state = [&](const std::string& name, const Value& value, const PlacedText& text) {
    Origin place = text.place();
    place.key = name;
    if (place.file.empty() && name == "node_count") place.rule = "a launch that names no nodes";
    if (place.file.empty() && name != "node_count") place.flag = "the launch's GPUs";
    stated[name] = value.from(place);
  };
  for (const auto& [name, text] :
       {std::pair("gpu_count", &host.gpu_count), std::pair("node_count", &host.node_count)}) {
    reading.need(*text);
    const std::optional<std::int64_t> count = parse_integer(text->str());
    if (count > 0 && count < INT32_MAX) state(name, *count, *text);
    if (const Gap* gap = text->gap()) {
      launch.unchecked.push_back({Unchecked::Kind::open, name, gap->unknown.reason, text->place()});
    }
  }
  if (!stated.contains("gpu_count")) stated.erase("node_count");
  for (const PlacedText& label : host.gpu_labels) {
    const auto [quantity, value] = gpu_of_label(label.str());
    if (!quantity.empty()) return state(quantity, value, label);
  }
}

// The files of settings that the launch file holds or writes itself.
void add_documents(const PlacedWords& words, const Host& host, LaunchReading& reading, Site& site) {
  for (const PlacedText& word : words) {
    const std::string name = word.sub(word.str().find('=') + 1).spelling();
    const auto file = host.files.find(host.site.full_path(name));
    if (file == host.files.end()) continue;
    reading.need(*file->second);
    site.documents[name] = settings_document(*file->second, name, reading);
  }
}

}  // namespace

ImageName::ImageName(const PlacedText& image) {
  const std::size_t digest = image.str().find('@');
  const PlacedText named = image.sub(0, digest);
  const std::size_t colon = named.str().find(':', named.str().rfind('/') + 1);
  repository = named.sub(0, colon);
  if (colon != PlacedText::npos) tag = named.sub(colon + 1);
  has_digest = digest != PlacedText::npos;
}

std::vector<Server>& Servers::all() {
  if (all_) return *all_;
  all_.emplace();
  for (const std::string& name : library_.runtime_names()) {
    const Runtime& runtime = *library_.runtime(name);
    Server server{&runtime, read_launch_rules(Table(runtime.table()))};
    // One that extends a runtime has its commands too, and is used only if it is named.
    const Runtime* base = runtime.base();
    const bool inherits =
        base != nullptr && base->name() != name &&
        base->table()["command_line"]["launchers"] == runtime.table()["command_line"]["launchers"];
    const bool is_asked = asked_.substr(0, asked_.find('@')) == name;
    if (server.rules.launchers.empty() || (inherits && !is_asked)) continue;
    all_->push_back(std::move(server));
  }
  return *all_;
}

Servers::Match Servers::match(std::span<const PlacedText> words) {
  std::vector<Word> start;
  for (const PlacedText& word : words.first(std::min(words.size(), most_launcher_words)))
    start.push_back({word.str().substr(0, limits::name_bytes)});
  if (start.size() > 2 && words[0].is_gap() && words[1] == "-m") start[0].text = "python";
  Match best;
  for (Server& server : all()) {
    const bool is_asked = asked_.substr(0, asked_.find('@')) == server.runtime->name();
    for (const std::string& launcher : server.rules.launchers) {
      // `$VLLM_BIN serve`
      if (start.size() > 1 && words[0].is_gap() && words[1] == "serve") {
        const std::string program = launcher.substr(0, launcher.find(' '));
        if (in_lower_case(words[0].spelling()).find(program) != std::string::npos)
          start[0].text = program;
      }
      const std::size_t length = kvcontract::launcher_length(start, launcher);
      if (length > best.length || (length > 0 && length == best.length && is_asked))
        best = {&server, &launcher, length};
    }
    for (const std::string& launcher : server.rules.other_launchers) {
      const std::size_t length = kvcontract::launcher_length(start, launcher);
      if (length > best.length) best = {&server, &launcher, length};
    }
  }
  return best;
}

std::size_t Servers::launcher_length(std::span<const PlacedText> words) {
  return match(words).length;
}

// An environment holds much that the runtime never reads.
std::vector<Word> Servers::variables_for(Server& server, const Command& command,
                                         const ImageRules* own, LaunchReading& reading) {
  const Contract& newest = server.runtime->contract(server.runtime->newest_release());
  if (!server.syntax) server.syntax = std::make_unique<FlagSyntax>(library_, newest, "");
  Environment variables;
  for (const std::string& preset : own != nullptr ? own->variables : std::vector<std::string>())
    assign(preset, variables);
  for (const auto& [name, value] : command.variables) variables[name] = value;

  std::vector<Word> words;
  for (const auto& [name, value] : variables) {
    const auto quotes_it = [&, &value = value](const PlacedText& word) {
      return word.quotes(value);
    };
    // One that the command spells out is the launch file's own, whatever it is called.
    const bool may_be_read =
        matches_any(server.rules.variables, name) && std::ranges::none_of(command.words, quotes_it);
    const bool is_known = !server.syntax->match_variable(name).empty();
    if (!is_known && (!may_be_read || newest.command_line.is_inert(name))) continue;
    reading.need(value);
    words.push_back((PlacedText(name + '=') + value).word());
  }
  return words;
}

bool Servers::start(const Command& command, const Host& host, LaunchReading& reading) {
  const auto [server, launcher, length] = match(command.words);
  if (server == nullptr) return false;
  PlacedWords arguments(command.words.begin() + static_cast<std::ptrdiff_t>(length),
                        command.words.end());
  const auto only_asks = [](const PlacedText& word) {
    return word.starts_with("--help") || word == "-h" || word == "--version";
  };
  if (std::ranges::any_of(arguments, only_asks)) return true;
  if (contains(server->rules.other_launchers, *launcher)) {
    reading.decline(unmodelled(
        *launcher,
        fmt::format("the contract of {} does not model `{}`", server->runtime->name(), *launcher),
        command.words[0].place()));
    return true;
  }

  const ImageRules* own_image = image_of(*server, host.image);
  const bool is_wrapped = own_image != nullptr && !own_image->renames.empty();
  if (is_wrapped) arguments = unwrapped(arguments, *own_image);
  Launch launch{.label = host.label,
                .place = command.words[0].place(),
                .request = {.runtime = server->runtime->name(), .site = host.site},
                .unchecked = host.unchecked,
                .doubts_flags = is_wrapped};
  if (launch.place.file.empty()) launch.place = host.image.place();
  std::vector<Word>& words = launch.request.runtime_flags;
  words = variables_for(*server, command, own_image, reading);
  launch.is_bare = arguments.empty() && std::ranges::all_of(words, [&](const Word& word) {
                     return own_image != nullptr && contains(own_image->variables, word.text);
                   });
  for (std::string& word : words_in(*launcher))
    words.push_back({.text = word, .place = launch.place, .is_of_launch_file = true});
  for (const PlacedText& argument : arguments) {
    reading.need(argument);
    reading.spend(sizeof(Word) + argument.size());
    words.push_back(argument.word());
  }
  if (asked_.starts_with(server->runtime->name() + '@')) {
    launch.request.runtime = asked_;
  } else {
    choose_release(*server, own_image, host, reading, launch);
  }
  state_gpus(host, reading, launch);
  add_documents(arguments, host, reading, launch.request.site);
  reading.add(std::move(launch));
  return true;
}

const ImageRules* Servers::image(const PlacedText& name) {
  for (const Server& server : all()) {
    if (const ImageRules* found = image_of(server, name)) return found;
  }
  return nullptr;
}

const ImageRules* Servers::image_of_model_format(const std::string& format) {
  for (const Server& server : all()) {
    for (const ImageRules& image : server.rules.images) {
      if (contains(image.model_formats, format)) return &image;
    }
  }
  return nullptr;
}

const ControllerRules* Servers::controller(const std::string& kind) {
  for (const Server& server : all()) {
    const auto found = server.rules.controllers.find(kind);
    if (found != server.rules.controllers.end()) return &found->second;
  }
  return nullptr;
}

const Server* Servers::told_by(const PlacedWords& words) {
  for (const Server& server : all()) {
    if (has_any_flag(words, server.rules.telling_flags)) return &server;
  }
  return nullptr;
}

const Server* Servers::told_by(const PlacedWords& arguments, const PlacedText& image) {
  if (const Server* server = told_by(arguments)) return server;
  for (const Server& server : all()) {
    if (server.rules.server_flags.empty()) continue;
    const bool names_model =
        !arguments[0].starts_with("-") ||
        has_any_flag(arguments,
                     Table(server.runtime->table()["command_line"]).texts("model_flags"));
    if (names_model &&
        (has_any_flag(arguments, server.rules.server_flags) || is_named_after(server, image)))
      return &server;
  }
  return nullptr;
}

bool Servers::may_serve(const PlacedText& name) {
  return image(name) != nullptr || std::ranges::any_of(all(), [&](const Server& server) {
           return is_named_after(server, name);
         });
}

bool Servers::is_likely_in(const Server& server, const PlacedText& image) const {
  return asked_.substr(0, asked_.find('@')) == server.runtime->name() ||
         is_named_after(server, image);
}

std::optional<PlacedText> Servers::command_in(const PlacedText& text) {
  if (!is_mentioned_in(text.str())) return std::nullopt;
  for (const PlacedText& line : text.split('\n')) {
    if (line.trimmed()[0] == '#' || !is_mentioned_in(line.str())) continue;
    const PlacedWords words = loose_words(line);
    for (std::size_t at = 0; at < words.size() && !is_speaker(words[at].str()); ++at) {
      PlacedWords rest(words.begin() + static_cast<std::ptrdiff_t>(at),
                       words.begin() + static_cast<std::ptrdiff_t>(
                                           std::min(at + most_launcher_words, words.size())));
      // `$(PYTHON) -m`, `$(VLLM) serve`
      if (rest[0].starts_with("$") && rest[0].str().find('/') == PlacedText::npos)
        rest[0] = rest.size() > 1 && rest[1] == "-m"
                      ? "python"
                      : in_lower_case(rest[0].sub(2, rest[0].size() - 3).str());
      const ImageRules* own =
          words[at].str().find('/') == PlacedText::npos ? nullptr : image(words[at]);
      const std::size_t length =
          own != nullptr && !own->entrypoint.empty() ? 1 : launcher_length(rest);
      // Prose has no path, variable or flag after the command.
      if (length > 0 && length < rest.size() && !rest[length].starts_with("--help") &&
          (rest[length].str().find_first_of("/$\\") != PlacedText::npos || rest[length][0] == '-' ||
           (length + 1 < rest.size() && rest[length + 1][0] == '-')))
        return words[at];
    }
  }
  return std::nullopt;
}

bool Servers::is_mentioned_in(std::string_view text) {
  const auto is_there = [&](std::string_view part) { return text.find(part) != text.npos; };
  for (const Server& server : all()) {
    for (const auto* launchers : {&server.rules.launchers, &server.rules.other_launchers}) {
      for (const std::string_view launcher : *launchers) {
        const std::size_t module = launcher.find("-m ");
        if (is_there(module == launcher.npos ? launcher : launcher.substr(module + 3))) return true;
      }
    }
    for (const ImageRules& image : server.rules.images) {
      for (const std::string& name : image.names) {
        if (!image.entrypoint.empty() && is_there(name.substr(0, name.find('*')))) return true;
      }
    }
    if (std::ranges::any_of(server.rules.telling_flags, is_there)) return true;
  }
  return false;
}

}  // namespace kvcontract
