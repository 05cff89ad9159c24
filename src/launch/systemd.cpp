// The [Service] section of a systemd unit, with its drop-ins.
#include <algorithm>
#include <filesystem>

#include "launch/commands.h"
#include "launch/launch_files.h"
#include "launch/variables.h"

namespace kvcontract {
namespace {

using UnitSetting = std::pair<std::string, PlacedText>;

std::vector<UnitSetting> service_settings(const PlacedText& text) {
  std::vector<UnitSetting> settings;
  bool is_service = false;
  PlacedText whole;
  for (const PlacedText& each : (text + "\n").split('\n')) {
    const PlacedText line = each.trimmed();
    if (line[0] == '#' || line[0] == ';') continue;
    if (line.str().ends_with('\\')) {
      whole += line.sub(0, line.size() - 1) + " ";
      continue;
    }
    whole += line;
    const std::size_t equals = whole.str().find('=');
    if (whole[0] == '[') is_service = whole == "[Service]";
    if (is_service && equals != PlacedText::npos)
      settings.emplace_back(whole.sub(0, equals).trimmed().str(), whole.sub(equals + 1).trimmed());
    whole = {};
  }
  return settings;
}

PlacedText with_specifiers(const PlacedText& text, const std::string& instance, const Host& host,
                           LaunchReading& reading) {
  PlacedText filled;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_specifier = text[at] == '%';
    if (is_specifier) ++at;
    if (!is_specifier || text[at] == '%') {
      filled.append(text, at);
    } else if (text[at] == 'i' && !instance.empty()) {
      filled += instance;
    } else {
      filled += text[at] == 'h' ? host.site.home_folder()
                                : reading.gap(text.str().substr(at - 1, 2), text.sub(at - 1, 2),
                                              "is filled in by systemd");
    }
  }
  return filled;
}

// `$NAME` as a word is split into words, and `${NAME}` is filled in wherever it stands.
PlacedWords command_words(const PlacedText& line, const Environment& variables,
                          LaunchReading& reading) {
  PlacedWords words;
  for (const PlacedText& word : quoted_words(line.sub(line.str().find_first_not_of("-@:+!")))) {
    if (word[0] == '$' && word.size() > 1 && name_length(word.str().substr(1)) == word.size() - 1) {
      for (const PlacedText& part : quoted_words(interpolated(word, variables, reading)))
        words.push_back(part);
      continue;
    }
    PlacedText escaped;
    for (std::size_t at = 0; at < word.size(); ++at) {
      if (word[at] == '$' && word[at + 1] != '{') escaped += "$";
      if (word[at] == '$' && word[at + 1] == '$') ++at;
      escaped.append(word, at);
    }
    words.push_back(interpolated(escaped, variables, reading));
  }
  return words;
}

// Adds the settings of the drop-ins in the folder, which are applied in the order of their names.
void add_drop_ins(const std::string& folder, std::vector<UnitSetting>& settings,
                  LaunchReading& reading) {
  const Host host = reading.own_host();
  for (const PlacedText& name : reading.files_matching(folder + "/*.conf", host)) {
    if (const std::optional<PlacedText> text = reading.called_file(name, host))
      std::ranges::move(service_settings(*text), std::back_inserter(settings));
  }
}

void start_unit(const std::vector<UnitSetting>& settings, const std::string& instance,
                LaunchReading& reading) {
  Host host = reading.own_host();
  const Host beside = host;
  Environment variables = reading.context.given;
  PlacedWords files;
  PlacedWords lines;
  for (const auto& [name, written] : settings) {
    const PlacedText value = with_specifiers(written, instance, host, reading);
    if (name == "WorkingDirectory") host.site.folder = value.spelling();
    if (name == "EnvironmentFile") files.push_back(value.sub(value[0] == '-' ? 1 : 0));
    if (name == "ExecStart") value.empty() ? lines.clear() : lines.push_back(value);
    if (name != "Environment") continue;
    if (value.empty()) variables.clear();
    for (const PlacedText& word : quoted_words(value)) assign(word, variables);
  }
  // A repository keeps beside the unit what is installed elsewhere.
  const auto near = [&](const PlacedText& path) {
    const PlacedText name = path.sub(path.str().rfind('/') + 1);
    if (!reading.file(path, host) && reading.file(name, beside)) host.mount(path, name, beside);
  };
  for (const PlacedText& path : files) {
    near(path);
    const std::optional<PlacedText> found = reading.file(path, host);
    found ? read_variables(*found, variables, reading) : host.note_unread(path);
  }
  for (const PlacedText& line : lines) {
    const PlacedWords words = command_words(line, variables, reading);
    for (const PlacedText& word : words) {
      if (is_script(word.str(), "")) near(word);
    }
    follow_command({words, variables}, host, reading);
  }
}

}  // namespace

void read_systemd_unit(const PlacedText& text, LaunchReading& reading) {
  const std::filesystem::path path = reading.path;
  const std::string stem = path.stem();
  std::vector<UnitSetting> settings = service_settings(text);
  add_drop_ins(path.filename().native() + ".d", settings, reading);
  // An instance of the template a@.service has its own drop-ins in a@INSTANCE.service.d.
  const PlacedWords folders =
      stem.ends_with('@') ? reading.files_matching(stem + "?*.service.d", reading.own_host())
                          : PlacedWords();
  if (folders.empty()) start_unit(settings, "", reading);
  for (const PlacedText& folder : folders) {
    std::vector<UnitSetting> own = settings;
    add_drop_ins(folder.str(), own, reading);
    start_unit(own,
               folder.str().substr(stem.size(), folder.str().rfind(".service.d") - stem.size()),
               reading);
  }
}

}  // namespace kvcontract
