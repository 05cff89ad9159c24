// The checks of a contract that need all its releases, what it extends or the rest of the library.
// They find slips that would otherwise load and change a verdict in silence. A user's contracts get
// them when they load, and the built-in ones in `contracts --test`.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "language/library.h"
#include "language/names.h"

namespace kvcontract {

// Each check throws InputError at the place of the first slip.
class ContractChecker {
 public:
  explicit ContractChecker(const Library& library) : library_(library) {}

  // `own` is the table as its file has it, and `inherited` all that it extends.
  void check_runtime(const Value& own, const Runtime& runtime);
  void check_family(const Value& own, const Value& inherited, const Contract& family);
  static void check_dialect(const Value& own);

 private:
  void check_model_names(const Uses& uses);
  void check_rule_ids(const Value& layer, const Value& all) const;
  void check_defaults(const Value& own, const Uses& uses);
  bool heirs_use(const Runtime& runtime, const std::string& name) const;
  const Uses& uses_of_models();

  const Library& library_;
  std::set<std::string> checked_model_names_;
  std::optional<Uses> uses_of_models_;  // once it has been needed
};

}  // namespace kvcontract
