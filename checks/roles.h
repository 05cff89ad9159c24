// What each file is to a request, and which files belong together.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "checks/request.h"
#include "contracts/recognition.h"
#include "core/report.h"
#include "readers/paths.h"

namespace kvcontract {

// A document as a model, or as one of a runtime's files, or as neither.
struct Role {
  const Document* document = nullptr;
  Value keys;
  const Dialect* dialect = nullptr;
  const FileKind* file_kind = nullptr;
  std::string why_skipped;  // it is written like a model, but is an adapter, say
};

struct Roles {
  const Runtime* runtime = nullptr;  // that was named, or that the files are for
  std::string asked_release;
  std::vector<Role> all;
};

// Throws InputError for an unknown runtime, or for the files of several.
Roles assign_roles(Library& library, const Request& request, const Evidence& evidence);

struct Cast {
  std::string name;  // empty if it is the only one
  std::vector<Role> roles;
  std::vector<Unchecked> left_out;
  std::set<std::filesystem::path> others_folders;  // whose files are another deployment's
};

// Several files in one role, such as the quantisations in a folder, are separate deployments. A
// file that was named replaces those that were only found. Throws InputError if files in two roles
// cannot be paired.
std::vector<Cast> split_into_deployments(const std::vector<Role>& roles);

}  // namespace kvcontract
