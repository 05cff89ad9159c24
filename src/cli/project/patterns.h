#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace kvcontract {

bool has_wildcard(std::string_view path);

// The paths under `folder` that a shell pattern matches, in order. `**` stands for any number of
// folders, and a final `/` admits only folders. Wildcards pass over hidden names. Throws InputError
// at a folder that cannot be listed or reached, since a model in it would go unchecked.
std::vector<std::string> paths_matching(const std::filesystem::path& folder,
                                        const std::filesystem::path& pattern);

}  // namespace kvcontract
