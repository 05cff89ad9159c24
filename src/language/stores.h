// What a family's layers keep beside their K and V: `stores.NAME` in its table.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model.h"
#include "language/expression.h"

namespace kvcontract {

class Scope;
class Table;

// Its expressions are evaluated for each layer, and give the members of a TensorStore.
struct DeclaredStore {
  std::string name;
  TensorStore::Kind kind = TensorStore::Kind::state;
  std::optional<Expression> when;
  Expression shape;
  std::optional<Expression> dtype;
  std::optional<Expression> ratio;
  std::optional<Expression> tokens;
  bool is_split = false;
};

std::vector<DeclaredStore> read_stores(const Table& family);

// The store at the scope's layer, whatever its `when`. Empty if the file does not state its size.
// A size that no tensor can have is an InputError.
std::optional<TensorStore> evaluate_store(Scope& scope, const DeclaredStore& declared);

// The store as a runtime's contract sees it, in `model.stores`.
Value to_value(const TensorStore& store);

}  // namespace kvcontract
