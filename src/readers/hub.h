// Files on the Hugging Face Hub, named hf://ORG/MODEL[@REVISION][/PATH]. The Python package
// huggingface_hub knows the user's token, mirror and proxy, so each thread asks a Python process of
// its own, which runs hub_reader.py. Every failure is an InputError.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/origin.h"

namespace kvcontract {

struct HubEntry {
  std::string path;
  bool is_folder = false;
  std::uint64_t bytes = 0;
};

// True only if the Hub says that the path does not exist, and false if it cannot be reached.
bool hub_lacks(const std::string& path);

HubEntry hub_entry(const std::string& path);
std::vector<HubEntry> hub_entries(const std::string& folder);

// The range must lie within the file.
void read_from_hub(const std::string& path, std::uint64_t offset, std::span<char> out);

}  // namespace kvcontract
