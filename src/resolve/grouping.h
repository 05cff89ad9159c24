// Which files belong together.
#pragma once

#include <string>
#include <vector>

#include "resolve/roles.h"

namespace kvcontract {

// The files of one deployment.
struct FileGroup {
  std::string name;  // empty if it is the only one
  std::vector<Role> roles;
  std::vector<Unchecked> left_out;
};

// Several files in one role, such as the quantisations in a folder, are separate deployments. A
// file that was named replaces those that were only found. Throws InputError if files in two roles
// cannot be paired.
std::vector<FileGroup> split_into_deployments(const std::vector<Role>& roles,
                                              const std::vector<Unchecked>& unread);

// Those of the folders given that hold no model, weights or runtime's file, and nothing that is
// reported anyway.
std::vector<Folder> idle_folders(const std::vector<Role>& roles, const Evidence& evidence);

}  // namespace kvcontract
