// What a contract says of how launch files start its runtime. docs/contracts.md lists the keys.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "readers/table.h"

namespace kvcontract {

struct ImageRules {
  std::vector<std::string> names;  // patterns, which need not match a registry in front
  std::vector<std::string> tags;   // likewise; none stands for any
  std::string entrypoint;
  std::string command;                 // the arguments, where none are given
  std::string release;                 // an RE2 pattern, whose group finds it in a tag
  std::vector<std::string> variables;  // NAME=VALUE, for what the image was built for
  std::vector<std::string> model_formats;
  // For a program that wraps the runtime: its names for the runtime's flags, and its own flags.
  std::map<std::string, std::string> renames;
  std::vector<std::string> drops;
};

// For a Kubernetes resource whose controller writes the command of its container.
struct ControllerRules {
  std::string image;   // unless the resource names one
  std::string script;  // which gets the container's arguments
};

// For a server that starts one of itself for each of several models.
struct RouterRules {
  std::string presets_flag;
  std::string folder_flag;
  std::string name_flag;              // that takes a preset's name, if nothing else names its model
  std::vector<std::string> own_keys;  // of a preset, which are no flags
  std::vector<std::string> off_words;                          // for a switch
  std::map<std::string, std::vector<std::string>> companions;  // patterns of files, by their flag
};

struct LaunchRules {
  std::vector<std::string> launchers;
  std::vector<std::string> packages;
  std::vector<std::string> variables;  // patterns of those that the runtime may read
  std::vector<std::string> telling_flags;
  std::vector<std::string> server_flags;     // that tell only where an image is given no program
  std::vector<std::string> other_launchers;  // of programs that wrap it, which we cannot check
  std::vector<ImageRules> images;
  std::map<std::string, ControllerRules> controllers;  // by the resource's kind
  RouterRules router;
};

// From a runtime's whole table. Throws InputError at a mistake.
LaunchRules read_launch_rules(const Table& runtime);

}  // namespace kvcontract
