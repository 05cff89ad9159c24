// A small config of a model's family, in which no two sizes can be confused.
#pragma once

#include <string>
#include <vector>

#include "core/report.h"
#include "language/library.h"
#include "resolve/request.h"

namespace kvcontract {

struct Toy {
  Value config;
  Report report;  // of checking it. If that is no pass, no sizes would do.

  std::string source_path;  // empty if no model was given
  // Sentences on the mistakes that each cannot reveal.
  std::vector<std::string> hidden_by_source;
  std::vector<std::string> hidden_by_toy;
  std::vector<std::string> notes;
};

// Throws InputError if the request has no model to start from, or asks for sizes that it cannot
// have.
Toy make_toy(const Library& library, const Request& request);

// Whether a config is one that `toy` wrote: it has the mark of one, or else equals `made`.
bool is_toy(const Value& config, const Toy& made);

}  // namespace kvcontract
