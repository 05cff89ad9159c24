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
  bool is_flagged = false;  // a flag of the runtime gives its name
  std::string why_skipped;  // it is written like a model, but is an adapter, say
  std::string why_unsure;   // it may hold the runtime's settings, but was not taken for them
};

struct RuntimeChoice {
  const Runtime* runtime = nullptr;  // null leaves it to the files
  std::string release;               // as it was asked for; may be empty
};

// From the value of --runtime, which may be empty. Throws InputError for an unknown runtime.
RuntimeChoice choose_runtime(const Library& library, const std::string& text);

struct Roles {
  RuntimeChoice chosen;  // its runtime was named, or is the one that the files are for
  std::vector<Role> all;
};

// Throws InputError for the files of several runtimes.
Roles assign_roles(const Library& library, const Request& request, const Evidence& evidence,
                   const RuntimeChoice& choice);

}  // namespace kvcontract
