// What each file is to a request.
#pragma once

#include <string>
#include <vector>

#include "core/report.h"
#include "language/recognition.h"
#include "readers/paths.h"
#include "resolve/request.h"

namespace kvcontract {

// A document as a model, or as one of a runtime's files, or as neither.
struct Role {
  const Document* document = nullptr;
  std::string folder;  // its identity
  Value keys;
  const Dialect* dialect = nullptr;
  const FileKind* file_kind = nullptr;
  bool is_flagged = false;   // a flag of the runtime gives its name
  std::string why_skipped;   // it is written like a model, but is an adapter, say
  std::string why_in_doubt;  // it may hold the runtime's settings, but was not taken for them
};

struct Roles {
  const Runtime* runtime = nullptr;  // that was named, or that the files are for
  std::string asked_release;
  std::vector<Role> all;
};

// Throws InputError for an unknown runtime, or for the files of several.
Roles assign_roles(const Library& library, const Request& request, const Evidence& evidence);

}  // namespace kvcontract
