// From a container's image, entry point and arguments to the command that it runs.
#pragma once

#include <optional>
#include <span>

#include "launch/reading.h"

namespace kvcontract {

struct Container {
  Host host;
  Environment variables;
  std::optional<PlacedWords> entrypoint;  // empty for the image's own
  std::optional<PlacedWords> arguments;   // likewise
  std::optional<PlacedText> input;
};

void start_container(Container& container, LaunchReading& reading);

// For `docker run` and its kin.
bool starts_container(std::span<const PlacedText> words);
void run_container_command(const Command& command, Host& outer, LaunchReading& reading);

// For `docker build -t NAME`, so that a later `docker run NAME` starts what it built. Returns
// whether the command is one.
bool build_image(const Command& command, Host& host, LaunchReading& reading);

// "SOURCE:PATH[:OPTIONS]", where a source that is no path is a volume's name.
void mount_volume(const PlacedText& volume, const Host& outer, Host& host);

// How many devices a list such as "0,1" has; empty for "all", which may be any number.
PlacedText count_of_devices(const PlacedText& list);

// For a program that we cannot follow: declines it if it is given the flags of a runtime.
void decline_if_telling(const PlacedWords& words, const Host& host, LaunchReading& reading);

}  // namespace kvcontract
