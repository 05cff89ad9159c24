#include "launch/launch_files.h"

#include <filesystem>

#include "core/lists.h"
#include "core/text.h"
#include "core/utf8.h"
#include "launch/commands.h"
#include "launch/shell.h"
#include "launch/slurm.h"

namespace kvcontract {
namespace {

// A script may write a unit, a manifest or another script, for something else to start.
void read_written_files(const Host& host, LaunchReading& reading) {
  for (const auto& [path, text] : host.files) {
    const std::optional<LaunchKind> kind = launch_kind(path, text->str());
    // A copy of another file is checked as that file.
    if (reading.called_files.contains(path) || text->place().file != reading.path ||
        !reading.context.servers.is_mentioned_in(text->str()))
      continue;
    if (kind && kind != LaunchKind::markdown)
      reading.nested(*text, [&, &text = text] { read_launch_file(*kind, *text, reading); });
  }
}

void read_script(const PlacedText& text, LaunchReading& reading) {
  Host host = reading.own_host();
  read_slurm_directives(text, host);
  const std::string name = std::filesystem::path(reading.path).filename();
  Command command{{host.site.absolute_path(name)}, reading.context.given};
  if (text.str().find("#SBATCH") != PlacedText::npos) command.variables.merge(job_variables(host));
  Shell shell(reading, command, host);
  shell.forget_arguments();
  shell.run(text);
  if (reading.takes_every_branch && reading.launches.empty()) shell.call_unused_functions();
  read_written_files(shell.host(), reading);
  if (reading.takes_every_branch && reading.launches.empty() && reading.unknown_command &&
      reading.context.servers.is_mentioned_in(text.str())) {
    const Unknown& unknown = *reading.unknown_command;
    reading.decline(unmodelled(unknown.name,
                               "we cannot tell whether this starts a server, as " + unknown.reason,
                               unknown.place));
  }
}

void decline_any_command(const PlacedText& text, const std::string& why, LaunchReading& reading) {
  if (const std::optional<PlacedText> start = reading.context.servers.command_in(text))
    reading.decline(unmodelled(reading.path, why, start->place()));
}

bool is_template(const std::string& extension) {
  constexpr std::string_view extensions[] = {".in", ".j2", ".jinja", ".template", ".tmpl", ".tpl"};
  return contains(extensions, extension);
}

void read_other(const PlacedText& text, LaunchReading& reading) {
  const std::string extension = std::filesystem::path(reading.path).extension();
  const char* why = is_template(extension)
                        ? "this is a template; check what it renders"
                        : "we do not read this kind of file; move the server's command to a script";
  // These may have only an image, or a command in pieces.
  if (!is_template(extension) && extension != ".container")
    return decline_any_command(text, why, reading);
  if (reading.context.servers.is_mentioned_in(text.str()))
    reading.decline(unmodelled(reading.path, why, Origin{.file = reading.path}));
}

// In a resource or a tool's settings that we do not know.
void decline_commands_in(const YamlNode& node, LaunchReading& reading) {
  const std::size_t launch_count = reading.launches.size();
  PlacedWords words;
  for (const YamlNode& item : node.items) words.push_back(item.text);
  if (node["image"] && node["command"]) words = {node["image"].text, node["command"].text};
  decline_any_command(
      node.kind == YamlNode::Kind::list || node["image"] ? joined(words) : node.text,
      "we do not know what runs this command; check the manifest or script that is made of it",
      reading);
  for (const YamlNode& item : node.items) {
    if (reading.launches.size() == launch_count) decline_commands_in(item, reading);
  }
}

void read_image(const PlacedText& text, LaunchReading& reading) {
  Container container = read_dockerfile(text, {reading.own_host()}, reading);
  for (const auto& [name, value] : reading.context.given) container.variables[name] = value;
  const std::size_t earlier = reading.launches.size();
  start_container(container, reading);
  // Whoever runs such an image says what it serves.
  if (reading.launches.size() > earlier && reading.launches.back().is_bare)
    reading.launches.pop_back();
}

}  // namespace

std::optional<LaunchKind> launch_kind(const std::string& path, std::string_view head) {
  const std::string name = in_lower_case(std::filesystem::path(path).filename());
  const std::string extension = std::filesystem::path(name).extension();
  if (is_template(extension) && launch_kind(std::filesystem::path(name).stem(), head))
    return LaunchKind::other;
  if (is_script(path, without_byte_order_mark(head))) return LaunchKind::script;
  if (extension == ".yaml" || extension == ".yml") return LaunchKind::yaml;
  if (extension == ".md" || extension == ".markdown" || extension == ".mdx")
    return LaunchKind::markdown;
  if (extension == ".service" || (extension == ".conf" && path.find(".service.d/") != path.npos))
    return LaunchKind::systemd;
  constexpr std::string_view others[] = {".conf", ".container", ".def",     ".hcl",    ".nomad",
                                         ".tf",   "justfile",   "makefile", "procfile"};
  if (contains(others, extension) || contains(others, name)) return LaunchKind::other;
  for (const std::string_view stem : {"dockerfile", "containerfile"}) {
    if ((name.starts_with(stem) || name.ends_with(stem)) && extension != ".dockerignore")
      return LaunchKind::dockerfile;
  }
  return std::nullopt;
}

void read_launch_file(LaunchKind kind, const PlacedText& text, LaunchReading& reading) {
  if (text.str().find('\n') == PlacedText::npos && text.str().find('\r') < text.size() - 1)
    throw InputError({.file = reading.path}, "its lines end in CR alone; save it with LF or CRLF");
  switch (kind) {
    case LaunchKind::script:
      return read_script(text, reading);
    case LaunchKind::dockerfile:
      return read_image(text, reading);
    case LaunchKind::yaml:
      return read_yaml_launches(text, reading);
    case LaunchKind::systemd:
      return read_systemd_unit(text, reading);
    case LaunchKind::markdown:
      return read_markdown(text, reading);
    case LaunchKind::other:
      return read_other(text, reading);
  }
}

void read_yaml_launches(const PlacedText& text, LaunchReading& reading) {
  // Most YAML is neither, and parsing is slow.
  const bool is_compose_file = reading.path.find("compose") != std::string::npos;
  if (!is_compose_file && text.str().find("kind") == PlacedText::npos &&
      text.str().find("services") == PlacedText::npos &&
      !reading.context.servers.is_mentioned_in(text.str()))
    return;
  const std::vector<YamlDocument> documents = parse_yaml_stream(text, reading);
  const auto outer_objects = reading.objects;
  for (const YamlDocument& document : documents)
    index_kubernetes(document, reading.path, reading.objects);
  for (const YamlDocument& document : documents) {
    const YamlNode& root = *document.root;
    const std::size_t earlier = reading.launches.size();
    const bool is_compose =
        root["services"].kind == YamlNode::Kind::map || (is_compose_file && root["include"]);
    if (is_compose) read_compose(root, reading);
    const bool is_known = (root["kind"] && read_kubernetes(root, reading)) || is_compose;
    if (!is_known && reading.launches.size() == earlier) decline_commands_in(root, reading);
    if (document.directive.empty() || reading.launches.size() == earlier) continue;
    // What was read is some of its branches at once.
    reading.launches.resize(earlier);
    reading.decline(unmodelled(reading.path,
                               "this is a template; check what `helm template` prints",
                               document.directive.place()));
  }
  reading.objects = outer_objects;
}

}  // namespace kvcontract
