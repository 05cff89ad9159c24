// The kinds of launch file. Each reader adds what it finds to the reading, and may throw
// InputError.
#pragma once

#include <optional>
#include <string>

#include "launch/containers.h"
#include "launch/yaml_tree.h"

namespace kvcontract {

// A file of the kind `other`, such as a Makefile or a template, is only searched for a server's
// command, which then cannot be checked.
enum class LaunchKind { script, dockerfile, yaml, systemd, markdown, other };

// By the file's name, or else by its first bytes. Empty for any other file.
std::optional<LaunchKind> launch_kind(const std::string& path, std::string_view head);

void read_launch_file(LaunchKind kind, const PlacedText& text, LaunchReading& reading);

// Compose files and Kubernetes manifests, as many as the stream holds.
void read_yaml_launches(const PlacedText& text, LaunchReading& reading);
void read_compose(const YamlNode& root, LaunchReading& reading);
// For `docker compose up` and `run`. Returns whether the command is one.
bool run_compose(const Command& command, const Host& host, LaunchReading& reading);
// Returns whether the resource is of a kind that we know, or has pods.
bool read_kubernetes(const YamlNode& root, LaunchReading& reading);
// Keeps the objects that other manifests may refer to.
void index_kubernetes(const YamlDocument& document, const std::string& path,
                      KubernetesObjects& objects);

struct ImageBuild {
  Host context;  // where the files that it copies are
  Environment arguments;
  std::string target;  // the stage, if not the last
};

// The container that the image would run with no options.
Container read_dockerfile(const PlacedText& text, const ImageBuild& build, LaunchReading& reading);

void read_systemd_unit(const PlacedText& text, LaunchReading& reading);

// The name of the gap that a page leaves for its reader, as in `--model <yours>`.
inline constexpr std::string_view blank_name = "the placeholder";
void read_markdown(const PlacedText& text, LaunchReading& reading);

}  // namespace kvcontract
