// The runtime's flags for a request, and the files that they name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "resolve/flags.h"
#include "resolve/roles.h"

namespace kvcontract {

// From the request's words and the roles' files of flags. `release` is as FlagSyntax takes it.
RuntimeFlags flags_of(const Library& library, const Contract& runtime,
                      const std::optional<std::string>& release, const Request& request,
                      const std::vector<Role>& roles);

// The path of a file that a flag names, from the current folder.
std::string path_named_by(const Value& value, const Request& request);

// The model and the files of settings that the flags name, where they exist on this machine.
std::vector<std::string> paths_named_by_flags(const Library& library, const Request& request,
                                              const Roles& roles);

}  // namespace kvcontract
