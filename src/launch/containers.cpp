#include "launch/containers.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/lists.h"
#include "core/text.h"
#include "launch/commands.h"
#include "launch/launch_files.h"
#include "launch/variables.h"
#include "readers/input.h"

namespace kvcontract {
namespace {

// Every other option of these programs takes a value.
constexpr std::string_view switches[] = {"--cleanenv",
                                         "--compat",
                                         "--contain",
                                         "--containall",
                                         "--detach",
                                         "--disable-content-trust",
                                         "--fakeroot",
                                         "--init",
                                         "--interactive",
                                         "--no-healthcheck",
                                         "--no-home",
                                         "--no-hosts",
                                         "--nv",
                                         "--nvccli",
                                         "--oom-kill-disable",
                                         "--privileged",
                                         "--publish-all",
                                         "--quiet",
                                         "--read-only",
                                         "--replace",
                                         "--rm",
                                         "--rocm",
                                         "--sig-proxy",
                                         "--tty",
                                         "--use-api-socket",
                                         "--userns-keep-id",
                                         "--writable",
                                         "--writable-tmpfs"};

constexpr std::string_view engines[] = {"docker", "nerdctl", "nvidia-docker", "podman"};

// No container has such a name.
std::string image_key(const PlacedText& image) {
  const ImageName name(image);
  return name.repository.spelling() + ':' + (name.tag.empty() ? "latest" : name.tag.spelling());
}

bool is_apptainer(const std::string& program) {
  return program == "apptainer" || program == "singularity";
}

// Of `run` or `exec`; 0 if there is none.
std::size_t verb_position(std::span<const PlacedText> words) {
  const std::string program = program_of(words[0]);
  if (!contains(engines, program) && !is_apptainer(program)) return 0;
  const std::size_t at = words.size() > 1 && words[1] == "container" ? 2 : 1;
  return at < words.size() && (words[at] == "run" || words[at] == "exec" || words[at] == "create")
             ? at
             : 0;
}

// `all`, `2`, `count=2` or `"device=0,1"`.
PlacedText count_of_gpus(const PlacedText& option) {
  const PlacedText request = joined(quoted_words(option));
  if (const std::size_t at = request.str().find("device="); at != PlacedText::npos) {
    const std::size_t next = request.str().find('=', at + 7);
    const std::size_t end = next == PlacedText::npos ? next : request.str().rfind(',', next);
    return count_of_devices(request.sub(0, end).sub(at + 7));
  }
  return request.sub(request.starts_with("count=") ? 6 : 0).split(',')[0];
}

class RunOptions {
 public:
  RunOptions(const Command& command, const Host& outer, LaunchReading& reading)
      : command_(command),
        words_(command.words),
        outer_(outer),
        reading_(reading),
        shares_host_(is_apptainer(program_of(words_[0]))) {}

  Container read() {
    Host& host = container_.host;
    host = Host::container({});
    host.label = outer_.label;
    host.gpu_labels = outer_.gpu_labels;
    host.node_count = outer_.node_count;
    host.unchecked = outer_.unchecked;
    if (shares_host_) {
      host = outer_;
      container_.variables = command_.variables;
    }
    const std::size_t verb = verb_position(words_);
    for (at_ = verb + 1; at_ < words_.size() && read_option(); ++at_) {
    }
    if (at_ >= words_.size()) return {};
    container_.arguments.emplace(words_.begin() + static_cast<std::ptrdiff_t>(at_) + 1,
                                 words_.end());
    if (words_[verb] == "exec") container_.entrypoint.emplace();
    if (words_[verb] == "exec" && !shares_host_) {
      enter(words_[at_]);
    } else {
      host.image = words_[at_].sub(words_[at_].starts_with("docker://") ? 9 : 0);
      if (const auto built = outer_.containers.find(image_key(host.image));
          built != outer_.containers.end())
        start_from(*built->second);
    }
    container_.input = command_.input;
    if (devices_ > 0) host.gpu_count = device_.derived(std::to_string(devices_));
    return std::move(container_);
  }

  const std::string& name() const { return name_; }
  // The one that `exec` names, if we saw it start.
  const Container* entered() const { return entered_; }

 private:
  void start_from(const Container& image) {
    Host& host = container_.host;
    reading_.spend(
        64 * (image.variables.size() + image.host.files.size() + image.host.site.mounts.size()));
    host.image = image.host.image;
    host.is_built_here = image.host.is_built_here;
    host.installed = image.host.installed;
    host.files.insert(image.host.files.begin(), image.host.files.end());
    host.site.mounts.insert(host.site.mounts.begin(), image.host.site.mounts.begin(),
                            image.host.site.mounts.end());
    if (host.site.folder.empty()) host.site.folder = image.host.site.folder;
    container_.variables.insert(image.variables.begin(), image.variables.end());
    if (container_.entrypoint) return;
    container_.entrypoint = image.entrypoint;
    if (!container_.arguments.value_or(PlacedWords()).empty()) return;
    container_.arguments = image.arguments;
    reading_.called_files.insert(path_identity(host.image.place().file));  // its Dockerfile
  }

  void enter(const PlacedText& name) {
    reading_.need(name);
    name_ = name.spelling();
    if (const auto found = outer_.containers.find(name_); found != outer_.containers.end()) {
      entered_ = found->second.get();
      reading_.spend(64 * (entered_->variables.size() + entered_->host.files.size()));
      const std::string folder = container_.host.site.folder;
      container_.host = entered_->host;
      if (!folder.empty()) container_.host.site.folder = folder;
      container_.variables.insert(entered_->variables.begin(), entered_->variables.end());
    }
    container_.host.node_count = {};  // what else runs in it is not known
  }

  // Returns false at the image.
  bool read_option() {
    const PlacedText& word = words_[at_];
    reading_.need(word);
    if (!word.starts_with("-")) return word.is_gap() && stands_for_options(word);
    const auto value = [&](std::initializer_list<std::string_view> names) {
      return option_value(words_, at_, names);
    };
    Host& host = container_.host;
    if (word == "-e" && shares_host_) return true;
    if (const auto variable = value({"--env", "-e"})) {
      if (!assign(*variable, container_.variables) && command_.variables.contains(variable->str()))
        container_.variables[variable->str()] = command_.variables.at(variable->str());
    } else if (const auto name = value({"--env-file"})) {
      const std::optional<PlacedText> text = reading_.file(*name, outer_);
      text ? read_variables(*text, container_.variables, reading_, true) : host.note_unread(*name);
    } else if (const auto volume = value({"--volume", "-v"})) {
      mount_volume(*volume, outer_, host);
    } else if (const auto volumes = value({"--bind", "-B"})) {
      for (const PlacedText& each : volumes->split(',')) mount_volume(each, outer_, host);
    } else if (const auto fields = value({"--mount"})) {
      Environment mount;
      for (const PlacedText& field : fields->split(',')) assign(field, mount);
      host.mount(mount["target"] + mount["destination"] + mount["dst"],
                 mount["type"] == "bind" ? mount["source"] + mount["src"] : PlacedText(), outer_);
    } else if (const auto gpus = value({"--gpus"})) {
      host.gpu_count = count_of_gpus(*gpus);
    } else if (const auto device = value({"--device"})) {
      if (device->starts_with("nvidia.com/gpu=") && !device->str().ends_with("all")) ++devices_;
      device_ = *device;
    } else if (const auto program = value({"--entrypoint"})) {
      container_.entrypoint = program->empty() ? PlacedWords() : PlacedWords{*program};
    } else if (const auto given = value({"--name"})) {
      name_ = given->spelling();
    } else if (const auto folder = value({"--workdir", "-w", "--pwd"})) {
      host.site.folder = folder->str();
    } else if (word.str().find('=') == PlacedText::npos && !contains(switches, word.str())) {
      // Of `-itp 80:80`, the last letter decides.
      const std::size_t taker = word.str().find_first_not_of("ditPq", 1);
      if (word.starts_with("--") || taker + 1 == word.size()) ++at_;
    }
    return true;
  }

  // A variable before an image that we know cannot itself be the image.
  bool stands_for_options(const PlacedText& word) {
    const auto is_image = [&](const PlacedText& later) {
      reading_.spend(later.size() + 256);
      return reading_.context.servers.image(later) != nullptr;
    };
    if (std::none_of(words_.begin() + static_cast<std::ptrdiff_t>(at_), words_.end(), is_image))
      return false;
    const Unknown& unknown = word.gap()->unknown;
    container_.host.unchecked.push_back(
        unmodelled(unknown.name, "we cannot tell the container's options, as " + unknown.reason,
                   unknown.place));
    return true;
  }

  const Command& command_;
  const PlacedWords& words_;
  const Host& outer_;
  LaunchReading& reading_;
  bool shares_host_;  // its files and variables
  Container container_;
  std::string name_;
  const Container* entered_ = nullptr;
  std::size_t at_ = 0;
  int devices_ = 0;
  PlacedText device_;
};

void decline_flags(const Server& server, const PlacedWords& words, const Host& host,
                   LaunchReading& reading) {
  const Gap* gap = words[0].is_gap() ? words[0].gap() : host.image.gap();
  const std::string& name = server.runtime->name();
  const std::string why =
      gap != nullptr ? gap->unknown.reason
      : host.site.is_container && host.image.empty() && !is_script(words[0].str(), "")
          ? "the container has no image; check what `kustomize build` or `docker compose config` "
            "prints"
      : words[0].starts_with("-") ||
              (host.site.is_container && std::ranges::count(words[0].str(), '/') == 1 &&
               !is_script(words[0].str(), ""))
          ? fmt::format("we do not know the image; if it runs {0}, say so with --runtime {0}", name)
          : "the script is not here; say where it is with --mount";
  reading.decline(unmodelled(
      gap != nullptr ? gap->unknown.name : reading.path,
      fmt::format("these are flags of {}, but we cannot tell what gets them, as {}", name, why),
      words[0].place()));
  reading.launches.back().label = host.label;
}

}  // namespace

void start_container(Container& container, LaunchReading& reading) {
  Servers& servers = reading.context.servers;
  Host& host = container.host;
  const PlacedWords arguments = container.arguments.value_or(PlacedWords());
  reading.need(host.image);
  if (const auto visible = container.variables.find("NVIDIA_VISIBLE_DEVICES");
      visible != container.variables.end() && host.gpu_count.empty())
    host.gpu_count = count_of_devices(visible->second);

  const ImageRules* image = container.entrypoint ? nullptr : servers.image(host.image);
  Command command{container.entrypoint.value_or(PlacedWords()), container.variables,
                  container.input};
  if (image != nullptr) {
    command.words =
        quoted_words(image->entrypoint + ' ' + (arguments.empty() ? image->command : ""));
  }
  if (image != nullptr && !image->entrypoint.empty() && !arguments.empty() &&
      servers.launcher_length(arguments) > 0) {
    host.unchecked.push_back(
        {Unchecked::Kind::open, "the repeated command",
         fmt::format("the image itself runs `{}`, so give it only the arguments",
                     image->entrypoint),
         arguments[0].place()});
  }
  command.words.insert(command.words.end(), arguments.begin(), arguments.end());
  const std::size_t launch_count = reading.launches.size();
  follow_command(command, host, reading);
  if (reading.launches.size() > launch_count || command.words.empty()) return;

  if (const PlacedText& program = command.words[0];
      program.str().find(' ') != PlacedText::npos && servers.is_mentioned_in(program.str())) {
    return reading.decline(blocked_by(InputError(
        program.place(),
        "with no shell, all this is taken for a program's name; give each word by itself")));
  }

  // Flags with no program are for the image's own, which we cannot see.
  const PlacedText& first = command.words[0];
  if (is_script(first.str(), "")) return decline_if_telling(command.words, host, reading);
  if (container.entrypoint ||
      (!first.starts_with("-") && !first.is_gap() && std::ranges::count(first.str(), '/') != 1))
    return;
  const Server* server = servers.told_by(command.words, host.image);
  if (server == nullptr) return;
  if (!servers.is_likely_in(*server, host.image))
    return decline_flags(*server, command.words, host, reading);
  const std::string& launcher = server->rules.launchers[0];
  host.unchecked.push_back({Unchecked::Kind::open, "the image's entry point",
                            fmt::format("it was taken to be `{}`", launcher), host.image.place()});
  const PlacedWords program = quoted_words(launcher);
  command.words.insert(command.words.begin(), program.begin(), program.end());
  follow_command(command, host, reading);
}

bool starts_container(std::span<const PlacedText> words) { return verb_position(words) > 0; }

void run_container_command(const Command& command, Host& outer, LaunchReading& reading) {
  RunOptions options(command, outer, reading);
  Container container = options.read();
  start_container(container, reading);
  if (options.name().empty()) return;
  // What a command writes or installs stays for the next, but its variables and its folder do not.
  if (const Container* entered = options.entered()) {
    container.variables = entered->variables;
    container.host.site.folder = entered->host.site.folder;
  }
  container.host.containers.clear();
  container.input.reset();
  outer.containers[options.name()] = std::make_shared<const Container>(std::move(container));
}

bool build_image(const Command& command, Host& host, LaunchReading& reading) {
  const PlacedWords& words = command.words;
  const auto verb = std::ranges::find(words, std::string_view("build"), &PlacedText::str);
  if (!contains(engines, program_of(words[0])) || verb - words.begin() > 2 || verb == words.end() ||
      words[1] == "compose")
    return false;
  ImageBuild build{host};
  PlacedWords tags;
  PlacedText folder = ".";
  std::optional<PlacedText> path;
  for (std::size_t at = verb - words.begin() + 1; at < words.size(); ++at) {
    if (const auto tag = option_value(words, at, {"--tag", "-t"})) {
      tags.push_back(*tag);
    } else if (const auto file = option_value(words, at, {"--file", "-f"})) {
      path = file;
    } else if (const auto argument = option_value(words, at, {"--build-arg"})) {
      assign(*argument, build.arguments);
    } else if (const auto stage = option_value(words, at, {"--target"})) {
      build.target = stage->str();
    } else if (!words[at].starts_with("-") && (words[at][0] == '.' || at + 1 == words.size())) {
      folder = words[at];
    }
  }
  build.context.site.folder = host.site.full_path(folder.spelling());
  const std::optional<PlacedText> text = reading.file(path.value_or(folder + "/Dockerfile"), host);
  if (!text || tags.empty()) return true;
  const auto image = std::make_shared<const Container>(read_dockerfile(*text, build, reading));
  for (const PlacedText& tag : tags) host.containers[image_key(tag)] = image;
  return true;
}

void mount_volume(const PlacedText& volume, const Host& outer, Host& host) {
  const PlacedWords parts = volume.split(':');
  if (parts.size() < 2) return;
  const PlacedText& source = parts[0];
  if (source.starts_with("~/"))
    return host.mount(parts[1], PlacedText(outer.site.home_folder()) + source.sub(1), outer);
  const bool is_path = source[0] == '.' || source.str().find('/') != PlacedText::npos;
  host.mount(parts[1], is_path ? source : PlacedText(), outer);
}

PlacedText count_of_devices(const PlacedText& list) {
  if (list.gap() != nullptr || list.empty() || list == "all" || list == "void" || list == "none")
    return {};
  return list.derived(std::to_string(list.split(',').size()));
}

void decline_if_telling(const PlacedWords& words, const Host& host, LaunchReading& reading) {
  if (const Server* server = reading.context.servers.told_by(words))
    decline_flags(*server, words, host, reading);
}

}  // namespace kvcontract
