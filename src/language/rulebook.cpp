#include "language/rulebook.h"

#include <algorithm>

#include "core/lists.h"
#include "language/built_in.h"
#include "readers/table.h"
#include "readers/toml.h"

namespace kvcontract {

namespace {

class Rulebook {
 public:
  void add_page(const Value& page) {
    for (const auto& [id, value] : page.map()) {
      if (id == "format") continue;
      const Table table(value);
      table.allow({"means", "example", "fix"});
      if (entries_.contains(id)) refuse_at(value, "another page has this id too");
      RuleEntry& entry = entries_[id];
      entry = {.id = id, .example = table.text("example"), .fix = table.text("fix")};
      if (table.has("means")) entry.meanings.push_back({table.text("means")});
    }
  }

  void add_contracts(const Value& value, const Library& library) {
    const Table file(value);
    add_rules(file, file.text("name"));
    for (const Value& version : file.items("versions", Value::Type::map))
      add_rules(Table(version), file.text("name"));
    for (const Dialect& dialect : library.dialects()) {
      for (const auto& [name, family] : file.members(dialect.name))
        add_rules(Table(family), dialect.name + " families");
    }
  }

  std::vector<RuleEntry> entries() {
    std::vector<RuleEntry> all;
    for (auto& [id, entry] : entries_) {
      if (entry.meanings.empty()) entry.meanings.push_back({std::string(unstated_meaning)});
      all.push_back(entry);
    }
    return all;
  }

 private:
  void add_rules(const Table& contract, const std::string& name) {
    for (const auto& [id, value] : contract.entries("rules")) {
      const Table rule(value);
      RuleEntry& entry =
          entries_.try_emplace(id, RuleEntry{id, {}, rule.text("message"), rule.text("fix")})
              .first->second;
      if (rule.has("about")) add_meaning(entry.meanings, rule.text("about"), name);
    }
  }

  static void add_meaning(std::vector<RuleEntry::Meaning>& meanings, const std::string& text,
                          const std::string& contract) {
    auto same = std::find_if(meanings.begin(), meanings.end(),
                             [&](const RuleEntry::Meaning& other) { return other.text == text; });
    if (same == meanings.end()) same = meanings.insert(same, {text});
    add_once(same->contracts, contract);
  }

  ByName<RuleEntry> entries_;
};

}  // namespace

std::vector<RuleEntry> rule_entries(const Library& library) {
  Rulebook book;
  for (const EmbeddedFile& page : built_in_contracts()) {
    if (page.path.starts_with("contracts/rules/"))
      book.add_page(parse_toml(page.text, std::string(page.path)));
  }
  for (const Value& file : library.files()) book.add_contracts(file, library);
  return book.entries();
}

}  // namespace kvcontract
