// A command that a launch file would run, and the machine or container that it would run on.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/report.h"
#include "launch/placed_text.h"
#include "resolve/site.h"

namespace kvcontract {

using Environment = std::map<std::string, PlacedText, std::less<>>;

struct Container;

struct Host {
  std::string label;  // the name of its service or workload
  Site site;
  PlacedText image;
  bool is_built_here = false;  // by a Dockerfile that copies files into it
  Environment installed;       // the release of each Python package that a command has installed
  // What a launch file writes or holds itself, by its path on the host.
  std::map<std::string, std::shared_ptr<const PlacedText>> files;
  // By name, those that were started here, as their last command left them. An image that was
  // built here is kept too, by its name and tag.
  std::map<std::string, std::shared_ptr<const Container>> containers;

  PlacedText gpu_count;         // on each node; empty if it is not stated
  PlacedWords gpu_labels;       // that may name its GPUs
  PlacedText node_count = "1";  // empty if it may be in a cluster of any size

  std::vector<Unchecked> unchecked;  // of each server that starts here

  static Host container(const PlacedText& image);
  // `source` is from `outer`. A volume with a name, which holds we know not what, is left empty.
  void mount(const PlacedText& path, const PlacedText& source, const Host& outer);
  // That a file which may set variables could not be read.
  void note_unread(const PlacedText& name);
};

struct Command {
  PlacedWords words;
  Environment variables;
  std::optional<PlacedText> input;
};

}  // namespace kvcontract
