// The rules of the library's files as they are written, before anything is merged.
#pragma once

#include <string>
#include <vector>

#include "language/library.h"

namespace kvcontract {

// One table `rules.ID`: in a runtime, in one of its versions or in a family. It may only change a
// rule that stands elsewhere.
struct WrittenRule {
  std::string id;
  Value table;
  bool built_in = true;
  const Runtime* runtime = nullptr;  // null in a family
  const Dialect* dialect = nullptr;  // null in a runtime
  std::string contract_name;         // the runtime's or the family's
};

std::vector<WrittenRule> written_rules(const Library& library,
                                       const std::vector<Library::File>& files);

}  // namespace kvcontract
