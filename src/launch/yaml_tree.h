// YAML whose strings keep the place of every byte.
#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "core/evidence.h"
#include "launch/reading.h"

namespace kvcontract {

struct YamlNode {
  enum class Kind { absent, scalar, list, map };

  // Absent unless this is a map with that key, and a value that is not null.
  const YamlNode& operator[](std::string_view key) const;
  explicit operator bool() const { return kind != Kind::absent; }

  Kind kind = Kind::absent;
  PlacedText text;
  bool is_plain = false;        // a scalar without quotes
  std::string key;              // in its map
  std::vector<YamlNode> items;  // of a list or a map, with what merge keys bring
};

// As Kubernetes patches a pod: maps are merged by key, and lists of named things by name.
YamlNode patched(YamlNode base, const YamlNode& patch, LaunchReading& reading);

struct YamlDocument {
  std::shared_ptr<const YamlNode> root;
  PlacedText directive;  // the first line that only a template's engine can read; empty if none
};

// What a template would fill in becomes a gap, and a CustomResourceDefinition is left out. Throws
// InputError for what is no YAML.
std::vector<YamlDocument> parse_yaml_stream(const PlacedText& text, LaunchReading& reading);

// A runtime's file of settings, which a launch file holds. It has no keys if it is no map in YAML.
Document settings_document(const PlacedText& text, const std::string& name, LaunchReading& reading);

}  // namespace kvcontract
