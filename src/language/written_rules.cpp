#include "language/written_rules.h"

#include "readers/table.h"

namespace kvcontract {

std::vector<WrittenRule> written_rules(const Library& library,
                                       const std::vector<Library::File>& files) {
  std::vector<WrittenRule> rules;
  for (const Library::File& file : files) {
    const auto add = [&](const Value& contract, const Dialect* dialect, const std::string& name) {
      for (const auto& [id, table] : Table(contract).entries("rules"))
        rules.push_back({id, table, file.built_in, file.runtime, dialect, name});
    };
    const Table top(file.table);
    if (file.runtime != nullptr) {
      add(file.table, nullptr, file.runtime->name());
      for (const Value& version : top.items("versions", Value::Type::map))
        add(version, nullptr, file.runtime->name());
      continue;
    }
    for (const Dialect& dialect : library.dialects()) {
      for (const auto& [name, family] : top.members(dialect.name)) add(family, &dialect, name);
    }
  }
  return rules;
}

}  // namespace kvcontract
