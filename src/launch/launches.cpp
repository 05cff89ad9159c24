#include "launch/launches.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <utility>

#include "core/lists.h"
#include "core/text.h"
#include "language/all_cores.h"
#include "launch/commands.h"
#include "launch/launch_files.h"
#include "launch/launch_folders.h"
#include "launch/limits.h"
#include "launch/routers.h"
#include "launch/shell.h"
#include "launch/stores.h"
#include "launch/variables.h"
#include "readers/formats.h"
#include "resolve/roles.h"

namespace kvcontract {
namespace {

const std::string standard_input = "standard input";

struct FileLaunches {
  std::vector<Launch> launches;
  std::set<std::string> called_files;
};

// Two launches with the same one get the same report.
std::string identity_of(const Launch& launch) {
  std::string identity = launch.place.place() + launch.request.runtime +
                         launch.request.site.folder + Value(launch.request.stated).literal();
  for (const Word& word : launch.request.runtime_flags) identity += '\0' + word.text;
  for (const Mount& mount : launch.request.site.mounts)
    identity += '\0' + mount.source + mount.model_id;
  for (const auto& [name, document] : launch.request.site.documents)
    identity += document.keys.literal();
  for (const Unchecked& item : launch.unchecked) identity += '\0' + item.reason;
  return identity;
}

// Reads again for each outcome of a condition on which a launch depends.
FileLaunches read_each_way(LaunchContext& context, const std::string& path, bool takes_every_branch,
                           const std::function<void(LaunchReading&)>& read) {
  FileLaunches found;
  std::set<std::string> seen;
  std::deque<std::map<std::string, bool>> ways(1);
  for (int count = 1; !ways.empty(); ways.pop_front()) {
    LaunchReading reading(context, path);
    reading.outcomes = ways.front();
    reading.takes_every_branch = takes_every_branch;
    read(reading);
    found.called_files.merge(reading.called_files);
    if (!reading.open_condition.empty() && count < limits::paths_through_file &&
        reading.is_cheap()) {
      for (const bool holds : {true, false})
        ways.emplace_back(reading.outcomes).emplace(reading.open_condition, holds);
      ++count;
      continue;
    }
    for (Launch& launch : reading.launches) {
      if (seen.insert(identity_of(launch)).second) found.launches.push_back(std::move(launch));
    }
  }
  return found;
}

Launch refused(const std::string& path, const InputError& error) {
  return {.file = path, .place = error.origin(), .unchecked = {blocked_by(error)}};
}

FileLaunches read_text(LaunchContext& context, const std::string& path, LaunchKind kind,
                       const PlacedText& text, bool is_named) {
  const auto read = [&](LaunchReading& reading) { read_launch_file(kind, text, reading); };
  try {
    FileLaunches found = read_each_way(context, path, false, read);
    // A script may start its server only when it is asked to.
    if (found.launches.empty() && kind == LaunchKind::script &&
        (is_named || context.servers.is_mentioned_in(text.str())))
      return read_each_way(context, path, true, read);
    return found;
  } catch (const InputError& error) {
    if (context.servers.is_mentioned_in(text.str()) || (is_named && kind != LaunchKind::yaml))
      return {{refused(path, error)}};
    return {};
  }
}

// A page's example with blanks in it is no deployment, and nor is an image that is only entered.
bool has_blanks(const Launch& launch) {
  const auto is_blank = [](const Word& word) { return word.unknown.name == blank_name; };
  return launch.is_bare || std::ranges::any_of(launch.request.runtime_flags, is_blank);
}

// A page that was named is checked for what it has, even if that is only illustrations.
void drop_illustrations(std::vector<Launch>& launches, bool is_named) {
  if (!is_named) {
    std::erase_if(launches, [](const Launch& launch) {
      return launch.request.runtime.empty() || has_blanks(launch);
    });
    return;
  }
  const auto whole = std::ranges::find_if_not(launches, has_blanks);
  if (whole == launches.end()) return;
  for (const Launch& launch : launches) {
    if (!has_blanks(launch)) continue;
    whole->unchecked.push_back({Unchecked::Kind::skipped, launch.place.file_and_line(),
                                "an example that is for the reader to complete"});
  }
  std::erase_if(launches, has_blanks);
}

Launch no_server(const std::string& path) {
  return refused(path, InputError({.file = path}, "this starts no server that we know"));
}

struct Listed {
  std::string given;  // the request's path
  std::string path;
  LaunchKind kind;
  FileLaunches found;
  bool names_model = false;  // at its top, as a runtime's YAML may
  bool is_barren = false;    // it was named, and starts nothing
};

// Reads some of the files, in one thread.
class FileReader {
 public:
  FileReader(const Library& library, const Request& request, const std::vector<Listed>& files)
      : context_(library, request), files_(files) {
    context_.objects = [this]() -> const KubernetesObjects& { return objects(); };
  }

  LaunchContext& context() { return context_; }

  void read(Listed& file) {
    if (!std::exchange(has_scripts_, true)) {
      for (const Listed& each : files_) {
        if (each.kind == LaunchKind::script)
          context_.scripts.emplace(std::filesystem::path(each.path).filename(), each.path);
      }
    }
    const std::size_t source_count = context_.sources.size();
    const bool had_objects = objects_.has_value();
    find_launches(file);
    if (had_objects == objects_.has_value()) context_.sources.resize(source_count);
  }

 private:
  void find_launches(Listed& file) {
    if (!file.found.launches.empty()) return;  // a Modelfile, which is read with its model
    const bool is_named = file.path == file.given;
    try {
      if (file.path == "-") return read_input(file);
      const PlacedText text = context_.load(file.path);
      file.found = read_text(context_, file.path, file.kind, text, is_named);
      file.names_model =
          file.kind == LaunchKind::yaml &&
          (text.starts_with("model") || text.str().find("\nmodel") != PlacedText::npos);
    } catch (const InputError& error) {
      // It is too large or cannot be opened, so it may hold anything.
      if (is_named || (file.kind != LaunchKind::markdown && file.kind != LaunchKind::other))
        file.found = {{refused(file.path, error)}};
    }
    std::vector<Launch>& launches = file.found.launches;
    if (file.kind == LaunchKind::markdown) drop_illustrations(launches, is_named);
    file.is_barren = launches.empty() && is_named &&
                     (file.kind != LaunchKind::yaml || kind_of_text(head_of(file.path)));
  }

  void read_input(Listed& file) {
    std::string bytes(limits::launch_file_bytes + 1, '\0');
    std::cin.read(bytes.data(), std::ssize(bytes));
    bytes.resize(std::cin.gcount());
    const PlacedText text = context_.keep(standard_input, std::move(bytes));
    const LaunchKind kind = kind_of_text(text.str()).value_or(LaunchKind::script);
    file.found = read_text(context_, standard_input, kind, text, true);
    if (file.found.launches.empty()) file.found.launches = {no_server(standard_input)};
  }

  const KubernetesObjects& objects() {
    if (objects_) return *objects_;
    objects_.emplace();
    for (const Listed& file : files_) {
      if (file.kind != LaunchKind::yaml || file.path == "-") continue;
      try {
        const PlacedText text = context_.load(file.path);
        if (text.str().find("ConfigMap") == PlacedText::npos &&
            text.str().find("ServingRuntime") == PlacedText::npos)
          continue;
        LaunchReading& reading = index_readings_.emplace_back(context_, file.path);
        for (const YamlDocument& document : parse_yaml_stream(text, reading))
          index_kubernetes(document, file.path, *objects_);
      } catch (const InputError&) {
        continue;  // it is reported when it is read itself
      }
    }
    return *objects_;
  }

  LaunchContext context_;
  const std::vector<Listed>& files_;
  bool has_scripts_ = false;
  std::deque<LaunchReading> index_readings_;  // which hold the gaps in the objects
  std::optional<KubernetesObjects> objects_;
};

class Finder {
 public:
  Finder(const Library& library, const Request& request)
      : library_(library), request_(request), reader_(library, request, files_) {}

  LaunchFiles find() {
    const bool names_runtime = choose_runtime(library_, request_.runtime).runtime != nullptr;
    if (request_.runtime_flags.empty()) {
      read_files();
    } else {
      result_.other_paths = request_.paths;
      if (!names_runtime || is_container_line()) {
        read_line();
      } else {
        result_.launches = models_of({.request = {.runtime = request_.runtime,
                                                  .runtime_flags = request_.runtime_flags,
                                                  .site = request_.site}});
        return std::move(result_);
      }
    }
    for (Launch& launch : std::exchange(result_.launches, {})) {
      std::vector<Launch> models = models_of(launch);
      if (models.empty()) result_.launches.push_back(std::move(launch));
      std::ranges::move(models, std::back_inserter(result_.launches));
    }
    pair_models_with_servers(library_, result_.launches);
    return std::move(result_);
  }

 private:
  std::vector<Launch> models_of(const Launch& launch) {
    try {
      return routed_launches(library_, launch, context_);
    } catch (const InputError& error) {
      return {refused(launch.file, error)};
    }
  }

  void read_files() {
    for (const std::string& path : request_.paths) list(path);
    constexpr std::size_t least_files_per_thread = 32;
    on_all_cores(
        library_, files_.size(), least_files_per_thread, [&](const Library& own, Tasks& tasks) {
          std::optional<FileReader> other;
          FileReader& reader = &own == &library_ ? reader_ : other.emplace(own, request_, files_);
          while (const auto index = tasks.take()) reader.read(files_[*index]);
        });
    std::set<std::string> called;
    std::set<std::string> barren;
    for (Listed& file : files_) {
      // Of files that call themselves or each other, one must remain.
      if (file.kind != LaunchKind::markdown && !file.found.launches.empty() &&
          !file.found.called_files.empty()) {
        const std::string own = path_identity(file.path);
        file.found.called_files.erase(own);
        if (!called.contains(own)) called.merge(file.found.called_files);
      }
      if (file.is_barren) barren.insert(file.path);
    }
    std::set<std::string> fruitful;
    for (Listed& file : files_) {
      if (file.found.launches.empty()) continue;
      fruitful.insert(file.given);
      result_.files.insert(path_identity(file.path));
      if (file.path != file.given && called.contains(path_identity(file.path))) continue;
      std::ranges::move(file.found.launches, std::back_inserter(result_.launches));
    }
    for (const std::string& path : request_.paths) {
      std::error_code absent;
      if (holds_model(path)) {
        (fruitful.contains(path) ? result_.model_folders : result_.other_paths).push_back(path);
      } else if (!fruitful.contains(path) && !barren.contains(path) &&
                 !std::filesystem::is_directory(path, absent)) {
        result_.other_paths.push_back(path);
      }
    }
    if (result_.other_paths.empty()) add_settings_files();
    if (result_.launches.empty()) {
      for (const std::string& path : barren) result_.launches.push_back(no_server(path));
    }
  }

  void list(const std::string& given) {
    std::error_code absent;
    if (given == "-") return files_.push_back({given, given, LaunchKind::yaml});
    if (is_hub_path(given)) return;
    const bool is_folder = std::filesystem::is_directory(given, absent);
    // With a runtime named, a model's folder is all that is meant.
    if (is_folder && !request_.runtime.empty() && holds_model(given)) return;
    for (const std::string& path : is_folder ? files_under(given) : std::vector{given}) {
      if (auto launch = launch_of_modelfile(library_, path, request_.runtime)) {
        if (seen_.insert(path_identity(path)).second)
          files_.push_back({given, path, LaunchKind::script, {{std::move(*launch)}}});
        continue;
      }
      std::optional<LaunchKind> kind = kind_of_file(path, !is_folder);
      if (!kind && !is_folder && !has_known_extension(path) && is_commands(head_of(path)))
        kind = LaunchKind::script;
      if (kind && seen_.insert(path_identity(path)).second) files_.push_back({given, path, *kind});
    }
  }

  bool is_commands(const std::string& head) {
    return head.find('\0') == std::string::npos && context_.servers.is_mentioned_in(head);
  }

  // A runtime's own YAML is a launch too, if it names a model and no command names it.
  void add_settings_files() {
    std::set<std::string> named;
    for (const Launch& launch : result_.launches) {
      for (const Word& word : launch.request.runtime_flags)
        named.insert(std::filesystem::path(word.text.substr(word.text.find('=') + 1)).filename());
    }
    for (const Listed& file : files_) {
      const std::filesystem::path path = file.path;
      if (!file.names_model || file.path == file.given || named.contains(path.filename())) continue;
      const Evidence evidence = read_paths({file.path});
      try {
        const Roles roles = assign_roles(library_, {}, evidence, {});
        if (roles.chosen.runtime == nullptr) continue;
        const std::string& runtime = roles.chosen.runtime->name();
        result_.launches.push_back(
            {.file = file.path,
             .place = {.file = file.path},
             .request = {
                 .paths = {file.path},
                 .runtime = request_.runtime.starts_with(runtime) ? request_.runtime : runtime,
                 .site = LaunchReading(context_, file.path).own_host().site}});
      } catch (const InputError& error) {
        result_.launches.push_back(refused(file.path, error));
      }
    }
  }

  PlacedWords line_words() {
    PlacedWords words;
    for (const Word& word : request_.runtime_flags) words.emplace_back(word.text);
    return words;
  }

  bool is_container_line() {
    const PlacedWords words = quoted_words(joined(line_words()));
    for (std::size_t at = 0; at < words.size(); ++at) {
      if (starts_container(std::span(words).subspan(at))) return true;
    }
    return false;
  }

  void read_line() {
    const PlacedWords words = line_words();
    const auto read = [&](LaunchReading& reading) {
      Host host = reading.own_host();
      Command command{{"env"}, context_.given};
      command.words.insert(command.words.end(), words.begin(), words.end());
      for (std::size_t index = 0; index < words.size(); ++index) {
        if (request_.runtime_flags[index].kind == Word::Kind::literal) continue;
        command.words[index + 1] = interpolated(words[index], context_.given, reading);
      }
      if (words.size() > 1) return follow_command(command, host, reading);
      Shell shell(reading, command, host);
      shell.forget_arguments();
      shell.run(words[0]);
    };
    try {
      result_.launches = read_each_way(context_, "", false, read).launches;
    } catch (const InputError&) {
      return;  // as a runtime's flags, it gets a better message
    }
  }

  const Library& library_;
  const Request& request_;
  std::vector<Listed> files_;
  FileReader reader_;
  LaunchContext& context_ = reader_.context();
  std::set<std::string> seen_;
  LaunchFiles result_;
};

}  // namespace

LaunchFiles find_launches(const Library& library, const Request& request) {
  return Finder(library, request).find();
}

std::vector<Launch> launches_in(const Library& library, const std::string& path,
                                std::string bytes) {
  const Request request;
  LaunchContext context(library, request);
  context.opens_files = false;
  const PlacedText text = context.keep(path, std::move(bytes));
  return read_text(context, path, launch_kind(path, "").value(), text, true).launches;
}

std::vector<Launch> preset_launches_in(const Library& library, const std::string& runtime,
                                       const std::string& path, std::string bytes) {
  const Request request;
  LaunchContext context(library, request);
  context.opens_files = false;
  try {
    return preset_launches(library, {.file = path, .request = {.runtime = runtime}},
                           context.keep(path, std::move(bytes)), context);
  } catch (const InputError& error) {
    return {refused(path, error)};
  }
}

}  // namespace kvcontract
