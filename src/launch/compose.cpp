// Compose files, with their .env, the files that they include or are laid over, and `docker
// compose`.
#include <algorithm>
#include <filesystem>

#include "core/lists.h"
#include "core/text.h"
#include "launch/commands.h"
#include "launch/launch_files.h"
#include "launch/variables.h"
#include "readers/input.h"

namespace kvcontract {
namespace {

// The same host, in the folder of that file.
Host beside(const PlacedText& file, Host host) {
  host.site.folder = std::filesystem::path(host.site.full_path(file.spelling())).parent_path();
  return host;
}

// Where a list may be given, so may its one item.
std::span<const YamlNode> items_of(const YamlNode& node) {
  return node.kind == YamlNode::Kind::scalar ? std::span(&node, 1) : std::span(node.items);
}

bool has_command(const YamlNode& service) { return service["command"] || service["entrypoint"]; }

class ComposeFile {
 public:
  ComposeFile(const YamlNode& root, Host host, Environment variables, LaunchReading& reading)
      : root_(root), host_(std::move(host)), variables_(std::move(variables)), reading_(reading) {}

  // Lays a service of this file over the container.
  void apply(const YamlNode& service, Container& container) {
    if (service["extends"]) extend(service["extends"], container);
    const YamlNode& build_settings = build_of(service);
    if (build_settings) build(build_settings, container);
    Host& host = container.host;
    if (service["image"] && (host.image.empty() || !build_settings))
      host.image = text_of(service["image"]);
    if (service["working_dir"]) host.site.folder = text_of(service["working_dir"]).str();
    for (const YamlNode& entry : items_of(service["env_file"])) {
      const PlacedText name = text_of(entry["path"] ? entry["path"] : entry);
      const std::optional<PlacedText> text = reading_.file(name, host_);
      text ? read_variables(*text, container.variables, reading_) : host.note_unread(name);
    }
    add_variables(service["environment"], container.variables);
    if (service["entrypoint"]) {
      container.entrypoint = words_of(service["entrypoint"]);
      if (build_settings) container.arguments.reset();
    }
    if (service["command"]) container.arguments = words_of(service["command"]);
    add_mounts(service, host);
    count_gpus(service, host);
  }

 private:
  PlacedText text_of(const YamlNode& node) { return interpolated(node.text, variables_, reading_); }

  // Its own, or that of another service which builds the image that it names.
  const YamlNode& build_of(const YamlNode& service) {
    if (service["build"] || !service["image"]) return service["build"];
    reading_.spend(root_["services"].items.size() / 4);
    for (const YamlNode& other : root_["services"].items) {
      if (other["build"] && other["image"].text.str() == service["image"].text.str())
        return other["build"];
    }
    return service["build"];
  }

  PlacedWords words_of(const YamlNode& node) {
    if (node.kind == YamlNode::Kind::scalar) return quoted_words(text_of(node));
    PlacedWords words;
    for (const YamlNode& item : node.items) words.push_back(text_of(item));
    return words;
  }

  // A name alone passes on the variable of compose itself, if it has one.
  void add_variables(const YamlNode& node, Environment& variables) {
    for (const YamlNode& entry : node.items) {
      const PlacedText text = text_of(entry);
      const std::string& name = node.kind == YamlNode::Kind::map ? entry.key : text.str();
      if (node.kind == YamlNode::Kind::map && entry) {
        variables[name] = text;
      } else if (!assign(text, variables) && variables_.contains(name)) {
        variables[name] = variables_[name];
      }
    }
  }

  void extend(const YamlNode& base, Container& container) {
    const PlacedText name = text_of(base["service"] ? base["service"] : base);
    const auto apply_from = [&](ComposeFile& file) {
      const YamlNode& service = file.root_["services"][name.str()];
      if (service) reading_.nested(name, [&] { file.apply(service, container); });
      return static_cast<bool>(service);
    };
    if (!base["file"] && apply_from(*this)) return;
    const PlacedText path = text_of(base["file"]);
    if (const auto text = reading_.called_file(path, host_)) {
      for (const YamlDocument& document : parse_yaml_stream(*text, reading_)) {
        ComposeFile other(*document.root, beside(path, host_), variables_, reading_);
        if (apply_from(other)) return;
      }
    }
    container.host.unchecked.push_back(
        blocked_by(InputError(name.place(), "the service that this extends is not here")));
  }

  void build(const YamlNode& settings, Container& container) {
    ImageBuild image{host_, {}, text_of(settings["target"]).str()};
    const PlacedText context = text_of(settings["context"] ? settings["context"] : settings);
    image.context.site.folder = host_.site.full_path(context.spelling());
    image.context.site.other_folder.reset();
    add_variables(settings["args"], image.arguments);
    const std::optional<PlacedText> text =
        settings["dockerfile_inline"]
            ? text_of(settings["dockerfile_inline"])
            : reading_.called_file(
                  settings["dockerfile"] ? text_of(settings["dockerfile"]) : "Dockerfile",
                  image.context);
    if (!text) return;
    const std::string label = container.host.label;
    container = read_dockerfile(*text, image, reading_);
    container.host.label = label;
  }

  void add_mounts(const YamlNode& service, Host& host) {
    for (const YamlNode& volume : service["volumes"].items) {
      if (volume.kind == YamlNode::Kind::scalar) mount_volume(text_of(volume), host_, host);
      if (!volume["target"]) continue;
      const bool is_bind = volume["type"].text == "bind";
      host.mount(text_of(volume["target"]), is_bind ? text_of(volume["source"]) : "", host_);
    }
    for (const YamlNode& use : service["configs"].items) {
      const PlacedText name = use["source"] ? use["source"].text : use.text;
      const YamlNode& config = root_["configs"][name.str()];
      const PlacedText path = use["target"] ? text_of(use["target"]) : "/" + name;
      host.mount(path, text_of(config["file"]), host_);
      if (config["content"]) {
        host.files[host.site.full_path(path.str())] =
            std::make_shared<const PlacedText>(text_of(config["content"]));
      }
    }
  }

  void count_gpus(const YamlNode& service, Host& host) {
    const YamlNode& reserved = service["deploy"]["resources"]["reservations"]["devices"];
    const std::vector<YamlNode>& requests = (reserved ? reserved : service["gpus"]).items;
    if (requests.empty()) return;
    const PlacedText devices = joined(words_of(requests[0]["device_ids"]), ",");
    const bool is_whole = requests.size() == 1 && !devices.str().ends_with("all");
    host.gpu_count = !is_whole              ? ""
                     : requests[0]["count"] ? text_of(requests[0]["count"])
                                            : count_of_devices(devices);
  }

  const YamlNode& root_;
  Host host_;
  Environment variables_;
  LaunchReading& reading_;
};

// The files that are laid over one another, and the variables that they see.
class ComposeProject {
 public:
  // `host` is in the folder of the first file. `given` beat the variables of the env files.
  ComposeProject(Host host, const Environment& given, const PlacedWords& env_files,
                 LaunchReading& reading)
      : host_(std::move(host)), reading_(reading) {
    host_.site.other_folder.reset();
    variables_ = {{"HOME", host_.site.home_folder()}, {"PWD", host_.site.absolute_path(".")}};
    for (const PlacedText& name : env_files.empty() ? PlacedWords{".env"} : env_files) {
      if (const auto text = reading.file(name, host_)) {
        read_variables(*text, variables_, reading);
      } else if (!env_files.empty()) {
        host_.note_unread(name);
      }
    }
    for (const auto& [name, value] : given) variables_[name] = value;
  }

  void add(const YamlNode& root) { layers_.push_back(&root); }

  // Returns whether the file is here.
  bool add_file(const PlacedText& name) {
    const std::optional<PlacedText> text = reading_.called_file(name, host_);
    if (!text) return false;
    for (YamlDocument& document : parse_yaml_stream(*text, reading_))
      add(*documents_.emplace_back(std::move(document)).root);
    return true;
  }
  bool add_file_of(const std::string& stem) {
    return add_file(stem + ".yaml") || add_file(stem + ".yml");
  }

  // The first layer is also checked alone, unless a later one must give a service its command.
  void spare_base() {
    const auto is_given_later = [&](const YamlNode& service) {
      return has_command(service) && !has_command((*layers_[0])["services"][service.key]) &&
             (*layers_[0])["services"][service.key];
    };
    for (const YamlNode* layer : std::span(layers_).subspan(1)) {
      if (std::ranges::any_of((*layer)["services"].items, is_given_later)) return;
    }
    for (const YamlNode& service : (*layers_[0])["services"].items) {
      for (const YamlNode& setting : service.items) {
        if (!setting.text.empty())
          reading_.called_files.erase(path_identity(setting.text.place().file));
      }
    }
  }

  // Those of the layers from `first_layer` on.
  void start_services(std::size_t first_layer = 0) {
    std::set<std::string> started;
    for (const YamlNode* layer : std::span(layers_).subspan(first_layer)) {
      for (const YamlNode& entry : (*layer)["include"].items) start_included(entry);
      for (const YamlNode& service : (*layer)["services"].items) {
        if (!started.insert(service.key).second) continue;
        Container container = container_of(service.key);
        start_container(container, reading_);
      }
    }
  }

  Container container_of(const std::string& service) {
    Container container{Host::container({})};
    container.host.label = service;
    container.host.unchecked = host_.unchecked;
    for (const YamlNode* layer : layers_) {
      reading_.spend((*layer)["services"].items.size() / 4 + variables_.size());
      ComposeFile(*layer, host_, variables_, reading_)
          .apply((*layer)["services"][service], container);
    }
    return container;
  }

  std::size_t layer_count() const { return layers_.size(); }

 private:
  void start_included(const YamlNode& entry) {
    const YamlNode& paths = entry["path"] ? entry["path"] : entry;
    PlacedWords env_files;
    for (const YamlNode& name : items_of(entry["env_file"]))
      env_files.emplace_back(host_.site.absolute_path(name.text.spelling()));
    const PlacedText first =
        interpolated(paths.items.empty() ? paths.text : paths.items[0].text, variables_, reading_);
    ComposeProject included(beside(first, host_), variables_, env_files, reading_);
    included.add_file(host_.site.absolute_path(first.spelling()));
    for (const YamlNode& other : std::span(paths.items).subspan(paths.items.empty() ? 0 : 1))
      included.add_file(host_.site.absolute_path(other.text.spelling()));
    reading_.nested(first, [&] { included.start_services(); });
  }

  Host host_;
  LaunchReading& reading_;
  Environment variables_;
  std::vector<YamlDocument> documents_;
  std::vector<const YamlNode*> layers_;
};

constexpr const char* usual_stems[] = {"compose", "docker-compose"};

// Where the working folder has no compose file, it is most likely the nearest above the script.
Host at_usual_file(Host host, LaunchReading& reading) {
  host.site.other_folder.reset();
  std::optional<std::string> nearest;
  for (const std::string stem : usual_stems) {
    for (const char* extension : {".yaml", ".yml"}) {
      if (reading.file(stem + extension, host)) return host;
      if (!nearest) nearest = reading.folder_above_with(stem + extension);
    }
  }
  if (nearest && !host.site.is_container) host.site.folder = *nearest;
  return host;
}

bool is_incomplete(const YamlNode& service) {
  return !service["build"] && !service["extends"] && !(service["image"] && has_command(service));
}

}  // namespace

void read_compose(const YamlNode& root, LaunchReading& reading) {
  ComposeProject project(reading.own_host(), reading.context.given, {}, reading);
  const std::string stem = std::filesystem::path(reading.path).stem();
  // A file such as compose.prod.yaml that cannot stand alone is for laying over compose.yaml.
  for (const std::string usual : usual_stems) {
    if (stem.starts_with(usual) && stem != usual && project.layer_count() == 0 &&
        std::ranges::any_of(root["services"].items, is_incomplete))
      project.add_file_of(usual);
  }
  const std::size_t own_layer = project.layer_count();
  project.add(root);
  if (own_layer > 0) project.spare_base();
  if (contains(usual_stems, stem)) project.add_file_of(stem + ".override");
  project.start_services(own_layer);
}

bool run_compose(const Command& command, const Host& host, LaunchReading& reading) {
  const PlacedWords& words = command.words;
  const bool is_one_word = program_of(words[0]).ends_with("-compose");
  if (!is_one_word && !(words.size() > 1 && words[1] == "compose")) return false;
  PlacedWords files;
  PlacedWords env_files;
  const auto absolute = [&](const PlacedText& name) {
    return host.site.absolute_path(name.spelling());
  };
  std::size_t at = is_one_word ? 1 : 2;
  for (; at < words.size() && words[at].starts_with("-"); ++at) {
    if (const auto file = option_value(words, at, {"--file", "-f"})) {
      files.push_back(*file);
    } else if (const auto variables = option_value(words, at, {"--env-file"})) {
      env_files.emplace_back(absolute(*variables));
    } else {
      option_value(words, at, {"--project-name", "-p", "--profile", "--progress"});
    }
  }
  if (at >= words.size() || !(words[at] == "up" || words[at] == "run")) return false;

  ComposeProject project(files.empty() ? at_usual_file(host, reading) : beside(files[0], host),
                         command.variables, env_files, reading);
  for (const PlacedText& file : files) project.add_file(absolute(file));
  if (files.size() > 1 && project.layer_count() > 1) project.spare_base();
  for (const std::string stem : usual_stems) {
    if (files.empty() && project.layer_count() == 0 && project.add_file_of(stem))
      project.add_file_of(stem + ".override");
  }
  project.start_services();
  if (words[at] == "up") return true;

  Environment variables;
  std::optional<PlacedText> entrypoint;
  for (++at; at < words.size() && words[at].starts_with("-"); ++at) {
    if (const auto variable = option_value(words, at, {"--env", "-e"})) {
      assign(*variable, variables);
    } else if (const auto program = option_value(words, at, {"--entrypoint"})) {
      entrypoint = program;
    } else {
      option_value(
          words, at,
          {"--name", "--publish", "-p", "--user", "-u", "--volume", "-v", "--workdir", "-w"});
    }
  }
  if (at >= words.size()) return true;
  Container container = project.container_of(words[at].str());
  for (const auto& [name, value] : variables) container.variables[name] = value;
  if (entrypoint) container.entrypoint = quoted_words(*entrypoint);
  if (at + 1 < words.size())
    container.arguments.emplace(words.begin() + static_cast<std::ptrdiff_t>(at) + 1, words.end());
  start_container(container, reading);
  return true;
}

}  // namespace kvcontract
