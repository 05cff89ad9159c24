#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "language/contract.h"
#include "language/dialect.h"

namespace kvcontract {

// Throws InputError at the first name or axis that the contract uses and nothing defines. This way
// a typing mistake shows at once, and not when some rare model first takes that branch.
void check_names(const Contract& contract, const std::vector<std::string>& built_in);
void check_names(const Dialect& dialect);

// Where an expression stands, as far as that gives it more names to see.
struct Place {
  const FileKind* file = nullptr;
  bool is_packing = false;
};

struct ContractVisitor {
  std::function<void(const Expression&, const Place&)> expression;  // each whole one
  // An axis or a quantity that is named outside any expression. It may be empty.
  std::function<void(const std::string&)> name;
};

void visit_contract(const Contract& contract, const ContractVisitor& visitor);

// What some contracts read.
struct Uses {
  // Each with its first use, which is null for one outside any expression.
  ByName<const Expression*> names;
  std::set<std::string> keys;  // of any file, at any depth

  void add(const Contract& contract);
};

// Whether `written` is `meant` with a letter dropped, added or swapped with the next. Names that
// differ so in a short word (`k_proj`, `kv_proj`) or by a plural are taken to be different names.
bool is_slip_of(std::string_view written, std::string_view meant);

}  // namespace kvcontract
